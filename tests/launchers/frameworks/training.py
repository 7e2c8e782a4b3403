"""The GPU's part of each framework's job. FAULT is `raise` or `starve`, for rank 1's third step."""

import os

import stand_in as gpu

STEPS = 4


class Model:
    """It joins a communicator as PyTorch's NCCL backend would. The frameworks use Gloo."""

    def __init__(self, rank, size, name="world"):
        gpu.call("cudaSetDevice", rank)
        self.world = gpu.Communicator(name + os.environ.get("MASTER_PORT", ""), rank, size)
        self.fault = os.environ.get("FAULT") if rank == min(1, size - 1) else None
        self.steps = 0

    def step(self):
        self.steps += 1
        gpu.matmul()
        if self.steps == 3 and self.fault == "raise":
            raise ValueError("the planted error")  # planted: raise
        if self.steps == 3 and self.fault == "starve":
            self.live = gpu.fill_card()
            gpu.fft(512)  # planted: starve
        self.world.all_reduce()
        self.world.wait()

    def close(self):
        self.world.destroy()
        print(f"rank {self.world.rank} finished", flush=True)


def train(rank, size, name="world"):
    model = Model(rank, size, name)
    for _ in range(STEPS):
        model.step()
    model.close()
