"""Jobs whose ranks or workers keep each other waiting. The argument picks one."""

import os
import sys
import tempfile
import time

import torch
from pressure import join_ranks
from torch import nn
from torch.nn.parallel import DistributedDataParallel
from torch.utils.data import DataLoader


class Shards:
    def __init__(self, path):
        self.path = path

    def __len__(self):
        return 8

    def __getitem__(self, index):
        with open(self.path, "rb") as shard:
            return len(shard.read())


def dead_shard():
    """A spawned worker opens a file that never answers, until the loader gives up."""
    torch.ones(8, device="cuda").sum().item()
    with tempfile.TemporaryDirectory() as folder:
        os.mkfifo(f"{folder}/shard")
        shards = Shards(f"{folder}/shard")
        list(DataLoader(shards, num_workers=1, multiprocessing_context="spawn", timeout=15))


def augment():
    time.sleep(0.04)


def train(slow_ranks):
    """The host never waits for the GPU, so it runs ahead."""
    rank = join_ranks()
    model = DistributedDataParallel(nn.Sequential(*(nn.Linear(512, 512) for _ in range(4))).cuda())
    for _ in range(200):
        if rank in slow_ranks:
            augment()
        model(torch.randn(64, 512, device="cuda")).square().mean().backward()
    torch.cuda.synchronize()
    torch.distributed.destroy_process_group()


def wait_for_data():
    time.sleep(600)


def absent():
    """Rank 1 stays away from a collective for longer than anyone waits."""
    rank = join_ranks(timeout_s=600)
    gradients = torch.ones(1 << 20, device="cuda")
    for step in range(20):
        if (rank, step) == (1, 10):
            wait_for_data()
        torch.distributed.all_reduce(gradients.fill_(1))
        torch.cuda.synchronize()


if __name__ == "__main__":
    {
        "dead_shard": dead_shard,
        "absent": absent,
        "late": lambda: train({1}),
        "even": lambda: train({0, 1}),
    }[sys.argv[1]]()
    print("finished")
