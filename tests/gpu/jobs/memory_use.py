"""Jobs that run out of GPU memory for different reasons, and one that only seems about to."""

import io
import sys
import time

import torch
from pressure import MIB, block


def share(part: float) -> int:
    return int(torch.cuda.mem_get_info()[1] * part) // (2 * MIB) * (2 * MIB)


def fragmented() -> None:
    """A small tensor lands in a large cached segment, which is then needed whole."""
    size = share(0.55)
    block(size)
    pin = block(100 * MIB)
    block(size)
    del pin


def beside_jax() -> None:
    import jax.numpy as jnp

    jnp.ones(8).block_until_ready()
    block(share(0.4))


def levels_off() -> None:
    """A cache for generation grows evenly to 60% of the card, and stays there."""
    cache, size = [], share(0.002)
    for token in range(400):
        scores = block(size)[:MIB].zero_()
        if token < 300:
            cache.append(block(size))
        scores.sum().item()
        time.sleep(0.01)


def remember(history: list[torch.Tensor], output: torch.Tensor) -> None:
    history.append(output.clone())


def leak() -> None:
    history: list[torch.Tensor] = []
    size = share(1 / 300)
    while True:
        output = block(size)
        output[:MIB].sum().item()
        remember(history, output)
        time.sleep(0.012)


def gathers() -> None:
    results, batch = block(0), block(share(0.01))
    while True:
        results = torch.cat([results, batch.zero_()])


def deep_model(rows: int) -> tuple[torch.nn.Module, torch.Tensor]:
    """Its activations take 32 KiB for each row."""
    layers = [part for _ in range(8) for part in (torch.nn.Linear(1024, 1024), torch.nn.ReLU())]
    return torch.nn.Sequential(*layers).cuda(), torch.ones(rows, 1024, device="cuda")


def keeps_graphs() -> None:
    """It fills the card within ten steps."""
    model, batch = deep_model(share(0.1) >> 15)
    losses = []
    while True:
        losses.append(model(batch).mean())
        losses[-1].backward(retain_graph=True)


def adds_hooks() -> None:
    """Each step adds a hook, and every hook's result lives until that step's end."""
    model, batch = deep_model(share(0.1) >> 15)
    seen: list[torch.Tensor] = []
    while True:
        model[0].register_forward_hook(lambda _module, _inputs, output: seen.append(output * 2))
        model(batch).mean().backward()
        seen.clear()


def sums_validation() -> None:
    """The validation's total keeps each batch's graph."""
    model, batch = deep_model(share(0.03) >> 15)
    for _ in range(20):
        model(batch).mean().backward()
    total = torch.zeros((), device="cuda")
    for _ in range(200):
        total += model(batch).mean()


def resumes() -> None:
    table = block(share(0.1))
    model, batch = deep_model(share(0.85) >> 15)
    saved = io.BytesIO()
    torch.save(torch.empty(share(0.015), dtype=torch.uint8), saved)
    states = [torch.load(io.BytesIO(saved.getbuffer()), map_location="cuda") for _ in range(8)]
    model(batch).mean().backward()
    del table, states


globals()[sys.argv[1]]()
print("finished")
