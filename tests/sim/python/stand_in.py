"""A tiny framework over the simulated device, with a caching allocator like PyTorch's.

It can pose as PyTorch or as CuPy, so that a rescue finds its cache.
"""

from __future__ import annotations

import atexit  # noqa: F401 (as PyTorch and CuPy do)
import contextlib
import ctypes
import functools
import os
import sys
import threading
import time
import types
from collections.abc import Iterator
from ctypes import byref, c_int, c_longlong, c_size_t, c_uint64, c_void_p
from typing import Any

MIB = 1 << 20
GIB = 1 << 30
OUT_OF_MEMORY = 2
NOT_READY = 600
NCCL_FLOAT = 7
CUDA_C_32F = 4

SONAMES = {
    "sim_": "libcuda.so.1",
    "cuda": "libcudart.so.13",
    "cufft": "libcufft.so.12",
    "cublas": "libcublas.so.13",
    "cudnn": "libcudnn.so.9",
    "cusolver": "libcusolver.so.12",
    "cusparse": "libcusparse.so.12",
    "curand": "libcurand.so.10",
    "c10_": "libc10_cuda.so",
    "nccl": "libnccl.so.2",
    "cu": "libcuda.so.1",
}


class CallError(RuntimeError):
    def __init__(self, name: str, status: int) -> None:
        super().__init__(f"{name} returned {status}")
        self.status = status


class OutOfMemoryError(RuntimeError):
    pass


@functools.cache
def function(name: str, keep_gil: bool = False) -> Any:
    """Finds a function in the library that its prefix names."""
    soname = next(soname for prefix, soname in SONAMES.items() if name.startswith(prefix))
    return (ctypes.PyDLL if keep_gil else ctypes.CDLL)(soname)[name]


def call(name: str, *arguments: object, keep_gil: bool = False) -> None:
    status = function(name, keep_gil)(*arguments)
    if status != 0:
        raise CallError(name, status)


def create(name: str, keep_gil: bool = False) -> c_void_p:
    """Makes a handle or a stream."""
    handle = c_void_p()
    call(name, byref(handle), keep_gil=keep_gil)
    return handle


def free_bytes(device: int = 0) -> int:
    """What is really free, whatever a reserve hides."""
    ask = function("sim_free_bytes")
    ask.restype = c_uint64
    return int(ask(device))


class Allocator:
    """Keeps freed blocks. On out-of-memory it gives them back, and tries once more.

    As in PyTorch, it does neither while it allocates to a private pool.
    """

    def __init__(self) -> None:
        self.lock = threading.RLock()
        self.idle: dict[int, list[c_void_p]] = {}
        self.flushes = 0
        self.private_pools = 0
        self.is_torch = False

    def ask_driver(self, address: c_void_p, size: int) -> int:
        malloc = function("cudaMalloc")
        if self.is_torch:
            malloc = functools.partial(function("c10_allocate"), malloc)
        return int(malloc(byref(address), c_size_t(size)))

    def free(self, address: c_void_p) -> None:
        call("cudaFree", address)

    def idle_bytes(self) -> int:
        return sum(size * len(blocks) for size, blocks in list(self.idle.items()))

    def allocate(self, size: int) -> c_void_p:
        with self.lock:
            if self.idle.get(size):
                return self.idle[size].pop()
            address = c_void_p()
            for last_try in (False, True):
                status = self.ask_driver(address, size)
                if status == 0:
                    return address
                function("cudaGetLastError")()
                if status != OUT_OF_MEMORY:
                    raise CallError("cudaMalloc", status)
                if last_try or self.private_pools:
                    break
                self.empty_cache()
            raise OutOfMemoryError(f"CUDA out of memory. Tried to allocate {size / MIB:.2f} MiB")

    def release(self, size: int, address: c_void_p) -> None:
        with self.lock:
            self.idle.setdefault(size, []).append(address)

    def empty_cache(self) -> None:
        with self.lock:
            self.flushes += 1
            while self.idle and not self.private_pools:
                for address in self.idle.popitem()[1]:
                    self.free(address)


allocator = Allocator()


class Tensor:
    def __init__(self, size: int, cache: Allocator = allocator) -> None:
        self.address = cache.allocate(size)
        self.release = functools.partial(cache.release, size, self.address)

    def __del__(self) -> None:
        if hasattr(self, "release"):
            self.release()


def take_everything() -> list[Tensor]:
    live = []
    for size in (GIB, 128 * MIB, 16 * MIB, 2 * MIB):
        try:
            while True:
                live.append(Tensor(size))
        except OutOfMemoryError:
            pass
    return live


def fill_card(cached: int = 2 * GIB) -> list[Tensor]:
    """Leaves the driver nothing, with `cached` bytes idle in the cache."""
    spare = Tensor(cached)
    live = take_everything()
    del spare
    return live


class MethodDefinition(ctypes.Structure):
    _fields_ = (("name", ctypes.c_char_p), ("run", c_void_p), ("flags", c_int), ("doc", c_void_p))


@functools.cache
def pool_boundary(step: int) -> tuple[object, ...]:
    """A built-in function that enters or leaves a private pool, and what must outlive it."""

    @ctypes.PYFUNCTYPE(ctypes.py_object, c_void_p, c_void_p)
    def run(_self: int, _arguments: int) -> int:
        allocator.private_pools += step
        return step

    definition = MethodDefinition(b"pool_boundary", ctypes.cast(run, c_void_p), 1, None)
    make = ctypes.pythonapi["PyCFunction_NewEx"]
    make.restype = ctypes.py_object
    return make(byref(definition), None, None), definition, run


@contextlib.contextmanager
def private_pool() -> Iterator[None]:
    sys.modules["torch._C"]._cuda_beginAllocateCurrentThreadToPool()
    try:
        yield
    finally:
        sys.modules["torch._C"]._cuda_endAllocateToPool()


def memory_statistics(_device: int) -> dict[str, object]:
    figures = {"reserved": allocator.idle_bytes(), "allocated": 0, "inactive_split": 0}
    return {f"{name}_bytes": {"all": {"current": size}} for name, size in figures.items()}


def pose_as_torch() -> None:
    allocator.is_torch = True
    core = types.ModuleType("torch._C")
    vars(core).update(
        _cuda_emptyCache=allocator.empty_cache,
        _cuda_memoryStats=memory_statistics,
        _cuda_beginAllocateCurrentThreadToPool=pool_boundary(1)[0],
        _cuda_endAllocateToPool=pool_boundary(-1)[0],
    )
    sys.modules[core.__name__] = core


def pose_as_cupy(cache: Allocator = allocator) -> None:
    cupy = types.ModuleType("cupy")
    pool = types.SimpleNamespace(free_all_blocks=cache.empty_cache, free_bytes=cache.idle_bytes)
    vars(cupy)["get_default_memory_pool"] = lambda: pool
    sys.modules[cupy.__name__] = cupy


@functools.cache
def fft_plan(size: int, batch: int, keep_gil: bool = False) -> c_int:
    """Makes a plan by the calls that PyTorch uses, and keeps it."""
    plan = c_int()
    call("cufftCreate", byref(plan))
    call("cufftSetAutoAllocation", plan, 0)
    layout = (None, c_longlong(1), c_longlong(size), CUDA_C_32F)
    shape = (1, byref(c_longlong(size)), *layout, *layout, c_longlong(batch))
    call("cufftXtMakePlanMany", plan, *shape, byref(c_size_t()), CUDA_C_32F, keep_gil=keep_gil)
    return plan


def fft(size: int, batch: int = 1) -> None:
    call("cufftXtExec", fft_plan(size, batch), None, None, -1)


@functools.cache
def handle(name: str) -> c_void_p:
    return create(name)


def matmul(size: int = 64) -> None:
    operands = (None, None, size, None, size, None, None, size)
    call("cublasSgemm_v2", handle("cublasCreate_v2"), 0, 0, size, size, size, *operands)


def convolve() -> None:
    call("cudnnBackendExecute", handle("cudnnCreate"), c_void_p(1), None)


def lstm() -> None:
    call("cudnnRNNForward", handle("cudnnCreate"), *[None] * 19)


def svd() -> None:
    handle("cusolverDnCreate")


class Dim3(ctypes.Structure):
    _fields_ = (("x", c_int), ("y", c_int), ("z", c_int))


@functools.cache
def kernel(name: str) -> Any:
    return ctypes.create_string_buffer(name.encode())


def launch(name: str, stream: c_void_p | None = None) -> None:
    one = Dim3(1, 1, 1)
    call("cudaLaunchKernel", kernel(name), one, one, None, c_size_t(0), stream)


class UniqueId(ctypes.Structure):
    _fields_ = (("internal", ctypes.c_char * 128),)


class Communicator:
    """Joins the ranks that give the same name. RANK and WORLD_SIZE are the defaults."""

    def __init__(self, name: str, rank: int | None = None, size: int | None = None) -> None:
        self.rank = int(os.environ["RANK"]) if rank is None else rank
        self.size = int(os.environ["WORLD_SIZE"]) if size is None else size
        self.comm = c_void_p()
        self.stream = create("cudaStreamCreate")
        call("ncclCommInitRank", byref(self.comm), self.size, UniqueId(name.encode()), self.rank)

    def all_reduce(self, count: int = 1024) -> None:
        call("ncclAllReduce", None, None, c_size_t(count), NCCL_FLOAT, 0, self.comm, self.stream)

    def broadcast(self, count: int = 1024, root: int = 0) -> None:
        call("ncclBcast", None, c_size_t(count), NCCL_FLOAT, root, self.comm, self.stream)

    def wait(self, timeout: float = 60) -> None:
        """Waits for the stream. Like PyTorch's watchdog, it aborts on an error or a timeout."""
        end = time.monotonic() + timeout
        error = c_int()
        while function("cudaStreamQuery")(self.stream) == NOT_READY:
            call("ncclCommGetAsyncError", self.comm, byref(error))
            if error.value != 0 or time.monotonic() > end:
                call("ncclCommAbort", self.comm)
                raise RuntimeError(f"NCCL error {error.value}" if error.value else "NCCL timeout")
            time.sleep(0.001)

    def destroy(self) -> None:
        call("ncclCommDestroy", self.comm)
