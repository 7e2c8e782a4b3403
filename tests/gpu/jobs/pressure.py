"""Puts the card in the state that a long training run reaches, and starts ranks on one GPU."""

import datetime
import os
import sys

import torch
import torch.distributed as dist

MIB = 1 << 20


def block(size: int) -> torch.Tensor:
    return torch.empty(size, dtype=torch.uint8, device="cuda")


def take_everything() -> list[torch.Tensor]:
    """Allocates until PyTorch is refused even its smallest segment."""
    live = []
    for size in (8192 * MIB, 1024 * MIB, 128 * MIB, 20 * MIB, MIB):
        try:
            while True:
                live.append(block(size))
        except torch.OutOfMemoryError:
            pass
    return live


def spare_blocks() -> list[torch.Tensor]:
    """4 GiB that PyTorch caches once dropped: it has room then, and the driver has none."""
    return [block(1024 * MIB) for _ in range(4)] + [block(MIB // 2) for _ in range(128)]


def fill_card() -> list[torch.Tensor]:
    """Does nothing for a job with the argument `roomy`."""
    if "roomy" in sys.argv:
        return []
    spare = spare_blocks()
    live = take_everything()
    del spare
    return live


def join_ranks(timeout_s: int = 60, device_id: torch.device | None = None) -> int:
    """NCCL refuses two ranks on one GPU unless each claims a host of its own."""
    rank = int(os.environ["RANK"])
    os.environ["NCCL_HOSTID"] = f"host{rank}"
    os.environ["NCCL_SOCKET_IFNAME"] = os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    dist.init_process_group(
        "nccl", timeout=datetime.timedelta(seconds=timeout_s), device_id=device_id
    )
    return rank
