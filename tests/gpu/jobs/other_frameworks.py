"""An FFT in JAX or CuPy. With `full`, the framework first takes all that it can get."""

import sys

MIB = 1 << 20
SIZES = (8192 * MIB, 1024 * MIB, 128 * MIB, 16 * MIB, 2 * MIB)


def take_everything(allocate, refusal):
    live = []
    for size in SIZES if "full" in sys.argv else ():
        try:
            while True:
                live.append(allocate(size))
        except refusal:
            pass
    return live


def print_free_memory():
    """From NVML, which the reserve does not touch."""
    import pynvml

    pynvml.nvmlInit()
    free = pynvml.nvmlDeviceGetMemoryInfo(pynvml.nvmlDeviceGetHandleByIndex(0)).free
    print(f"{free // MIB} MiB free")


def with_jax():
    import jax
    import jax.numpy as jnp

    signal = jnp.arange(8 * 512, dtype=jnp.complex64).reshape(8, 512)
    transform = jax.jit(lambda x: jnp.abs(jnp.fft.fft(x)).sum())
    first = float(transform(signal))
    live = take_everything(
        lambda size: jnp.zeros(size // 4, jnp.float32).block_until_ready(), Exception
    )
    print_free_memory()
    del live
    print(f"finished, {first:.6e}")


def with_cupy():
    import cupy

    signal = cupy.arange(8 * 512, dtype=cupy.complex64).reshape(8, 512)
    float(cupy.abs(signal).sum())
    spare = [cupy.cuda.alloc(size) for size in (1024 * MIB, MIB)]
    live = take_everything(cupy.cuda.alloc, cupy.cuda.memory.OutOfMemoryError)
    del spare
    print_free_memory()
    print(f"finished, {float(cupy.abs(cupy.fft.fft(signal)).sum()):.6e}")
    del live


{"jax": with_jax, "cupy": with_cupy}[sys.argv[1]]()
