"""torch.multiprocessing.spawn, whose workers get their rank as an argument: spawn_job.py RANKS."""

import sys

import torch.distributed as dist
import torch.multiprocessing as mp
from training import train


def work(rank, size):
    dist.init_process_group("gloo", "tcp://127.0.0.1:29500", rank=rank, world_size=size)
    train(rank, size)
    dist.destroy_process_group()


if __name__ == "__main__":
    ranks = int(sys.argv[1])
    mp.spawn(work, args=(ranks,), nprocs=ranks)
