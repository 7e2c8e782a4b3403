"""One rank of a small data-parallel job on the simulated device: job.py healthy|starve|signals."""

import os
import signal
import sys
import time
from pathlib import Path

import stand_in as gpu

SI_QUEUE = -1  # How a signal comes that `cuguard run` passed on.


def first_of(*names):
    return next(int(os.environ[name]) for name in names if name in os.environ)


def checkpoint_on_signals(rank):
    """Notes each signal that arrives, and leaves a second after a SIGTERM."""
    watched = {signal.SIGUSR1, signal.SIGUSR2, signal.SIGTERM}
    deadline = time.monotonic() + 200
    with Path(f"signals-{rank}").open("w", buffering=1) as log:
        print("ready", file=log)
        while time.monotonic() < deadline:
            if taken := signal.sigtimedwait(watched, 0.1):
                print(signal.Signals(taken.si_signo).name, file=log)
                if taken.si_code == SI_QUEUE:
                    Path("passed-on").touch()
                if taken.si_signo == signal.SIGTERM:
                    deadline = time.monotonic() + 1


def main(mode):
    if mode == "signals":
        signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGUSR1, signal.SIGUSR2, signal.SIGTERM})
    rank = first_of("RANK", "OMPI_COMM_WORLD_RANK", "SLURM_PROCID")
    size = first_of("WORLD_SIZE", "OMPI_COMM_WORLD_SIZE", "SLURM_NTASKS")
    gpu.pose_as_torch()
    gpu.call("cudaSetDevice", rank)
    world = gpu.Communicator(Path(os.environ["SIM_NCCL_DIR"]).name, rank, size)
    for step in range(5):
        if mode == "starve" and (rank, step) == (1, 3):
            live = gpu.fill_card()
            gpu.fft(512)
            del live
        world.all_reduce()
        world.wait(timeout=10)
    if mode == "signals":
        checkpoint_on_signals(rank)
    world.destroy()
    print(f"rank {rank} finished")


main(sys.argv[1])
