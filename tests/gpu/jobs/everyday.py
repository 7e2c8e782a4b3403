"""Healthy jobs that the shim must leave alone. The argument picks one."""

import sys
import time

import torch
from pressure import join_ranks
from torch import nn


def train(model, batches, loss_of=lambda output: output.square().mean()):
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
    for batch in batches:
        optimizer.zero_grad()
        loss = loss_of(model(batch.cuda()))
        loss.backward()
        optimizer.step()
    print(f"finished, loss {loss.item().hex()}\n", end="")


def small_model():
    return nn.Sequential(nn.Linear(64, 64), nn.GELU(), nn.Linear(64, 8)).cuda()


def loader():
    model = small_model()
    batches = torch.utils.data.DataLoader(
        torch.randn(512, 64), 32, num_workers=4, pin_memory=True, multiprocessing_context="fork"
    )
    train(model, (batch for _ in range(3) for batch in batches))


def compiled():
    train(torch.compile(small_model(), mode="reduce-overhead"), torch.randn(20, 32, 64))


def transformer():
    from transformers import GPT2Config, GPT2LMHeadModel

    config = GPT2Config(n_layer=2, n_embd=128, n_head=4, attn_implementation="eager")
    tokens = torch.randint(1000, (10, 4, 64))
    train(GPT2LMHeadModel(config).cuda(), tokens, lambda output: output.logits.square().mean())


def paused():
    """Two ranks, one of which is away for several times CUGUARD_HANG_AFTER."""
    rank = join_ranks()

    def batches():
        for step, batch in enumerate(torch.randn(20, 32, 64)):
            if rank == 0 and step == 10:
                time.sleep(8)
            yield batch

    train(nn.parallel.DistributedDataParallel(small_model()), batches())
    torch.distributed.destroy_process_group()


def subgroups():
    """Two ranks with a non-blocking communicator, a split, a send and a receive, and a graph."""
    rank = join_ranks(device_id=torch.device("cuda:0"))
    pair = torch.distributed.new_group([0, 1])
    data = torch.ones(1024, device="cuda")
    for _ in range(300):
        torch.distributed.all_reduce(data.fill_(1), group=pair)
    (torch.distributed.send if rank == 0 else torch.distributed.recv)(data, 1 - rank)
    torch.cuda.synchronize()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        torch.distributed.all_reduce(data, group=pair)
    graph.replay()
    print(f"finished, {data[0].item()}\n", end="")
    del graph
    torch.distributed.destroy_process_group()


torch.manual_seed(0)
globals()[sys.argv[1]]()
