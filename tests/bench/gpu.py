"""`make bench-gpu`: what the shim adds to PyTorch on a real GPU. Arguments after BUILD name parts.

Step times differ between processes by more than the shim costs. So where it can, one process takes
turns with the shim on and off, by writing the byte that CUGUARD_ENABLE sets.
"""

import ctypes
import json
import os
import struct
import subprocess
import sys
import time
from pathlib import Path
from statistics import median

from figures import HOOKED, REAL, in_turns, less, over, show

BUILD = Path(sys.argv[1]).resolve()
SHIM = BUILD / "libcuguard.so"
WITH_SHIM = {"LD_PRELOAD": str(SHIM)}
EMPTY_KERNEL = b".version 7.0\n.target sm_70\n.address_size 64\n.entry empty() { ret; }"


def enable_switch():
    symbols = subprocess.run(["nm", "-C", SHIM], capture_output=True, text=True, check=True).stdout
    offset = next(line for line in symbols.splitlines() if line.endswith(" cuguard::process"))
    maps = Path("/proc/self/maps").read_text().splitlines()
    base = next(line for line in maps if line.endswith(SHIM.name)).split("-")[0]
    return ctypes.c_bool.from_address(int(base, 16) + int(offset.split()[0], 16))


def communicator_size():
    """The size of the first communicator, in the record. See include/cuguard/format.h."""
    maps = Path("/proc/self/maps").read_text().splitlines()
    base = int(next(line for line in maps if line.endswith(".cuguard")).split("-")[0], 16)
    header_size = ctypes.c_uint32.from_address(base + 12).value
    table = ctypes.string_at(base + header_size - 32 * 24, 32 * 24)
    offset = next(row[2] for row in struct.iter_unpack("IIQQ", table) if row[0] == 11)
    return ctypes.c_int32.from_address(base + offset + 8)


def timed(step, count, wait_each=True):
    """Microseconds for one step."""
    import torch

    torch.cuda.synchronize()
    start = time.perf_counter()
    for _ in range(count):
        result = step()
        if wait_each:
            result.item()
    return (time.perf_counter() - start) / count * 1e6


def in_one_process():
    import torch
    import workloads

    workloads.join_alone()
    switch = enable_switch()

    def compare(rounds, measure, **more):
        def arm(enabled, run=measure):
            def turn():
                switch.value = enabled
                try:
                    return run()
                finally:
                    switch.value = True

            return turn

        measure()
        others = {name: arm(False, run) for name, run in more.items()}
        return in_turns(rounds, on=arm(True), off=arm(False), again=arm(False), **others)

    def show_step(label, target, times):
        show(label, over(times["on"], times["off"]), target, f"{median(times['off']):.0f} us")
        show("  control", over(times["again"], times["off"]))

    reduce = workloads.all_reduce()
    reduce()
    communicator_size().value = 2  # With one rank the shim would record no events.
    times = compare(1000, lambda: timed(reduce, 50, wait_each=False))
    show(
        "all_reduce, added us",
        less(times["on"], times["off"]),
        None,
        f"{median(times['off']):.1f} us",
    )
    show("  control", less(times["again"], times["off"]))

    communicator_size().value = 1
    step = workloads.speech_model()

    def with_history():
        torch.cuda.memory._record_memory_history(max_entries=100_000)
        try:
            timed(step, 1)
            return timed(step, 3)
        finally:
            torch.cuda.memory._record_memory_history(None)

    show_step("speech step / no shim", 1.01, compare(1500, lambda: timed(step, 1)))
    times = compare(20, lambda: timed(step, 3), history=with_history)
    show("  PyTorch's allocation history instead", over(times["history"], times["off"]))
    replay = workloads.as_graph(workloads.speech_model())
    show_step("the same as a graph", 1.002, compare(200, lambda: timed(replay, 10)))
    transformer = workloads.transformer()
    show_step("transformer step / no shim", 1.002, compare(100, lambda: timed(transformer, 1)))


def launches():
    driver, loops = ctypes.CDLL("libcuda.so.1"), ctypes.CDLL(str(BUILD / "bench/loops.so"))
    loops.launch_kernels.restype = ctypes.c_double
    context, module, kernel = (ctypes.c_void_p() for _ in range(3))
    assert driver.cuInit(0) == driver.cuDevicePrimaryCtxRetain(ctypes.byref(context), 0) == 0
    driver.cuCtxSetCurrent(context)
    assert driver.cuModuleLoadData(ctypes.byref(module), EMPTY_KERNEL) == 0
    assert driver.cuModuleGetFunction(ctypes.byref(kernel), module, b"empty") == 0

    def launch(which):
        driver.cuCtxSynchronize()
        return loops.launch_kernels(which, kernel, 200)

    times = in_turns(
        1000, on=lambda: launch(HOOKED), off=lambda: launch(REAL), again=lambda: launch(REAL)
    )
    bare = times["off"]
    show(
        "added to a launch / the launch",
        over(less(times["on"], bare), bare),
        0.01,
        f"{median(bare):.0f} ns",
    )
    show("  control", over(less(times["again"], bare), bare))


def plain_process():
    """The best of many bursts, since the machine's noise differs from process to process."""
    import pynvml
    import workloads

    workloads.join_alone()
    reduce, step = workloads.all_reduce(), workloads.speech_model()
    figures = {
        "all_reduce": min(timed(reduce, 100, wait_each=False) for _ in range(200)),
        "step": min(timed(step, 3) for _ in range(60)),
    }
    if "LD_PRELOAD" in os.environ:
        communicator_size().value = 2
    timed(reduce, 1000, wait_each=False)
    pynvml.nvmlInit()
    figures["bytes"] = pynvml.nvmlDeviceGetMemoryInfo(pynvml.nvmlDeviceGetHandleByIndex(0)).used
    print(json.dumps(figures))


def full_cache_process():
    import workloads

    print(timed(workloads.full_cache_lstm(), 50))


def child(name, variables):
    command = [sys.executable, __file__, BUILD, "--child", name]
    done = subprocess.run(
        command, env=os.environ | variables, stdout=subprocess.PIPE, text=True, check=True
    )
    return done.stdout


def recorder(size):
    """With native stacks too, as the shim records them."""
    return {"TORCH_FR_BUFFER_SIZE": str(size), "TORCH_FR_CPP_STACK": "1"}


def recorders():
    arms = {"off": recorder(0), "on": recorder(2000), "shim": recorder(0) | WITH_SHIM}
    runs = [
        {name: json.loads(child("plain_process", v)) for name, v in arms.items()} for _ in range(2)
    ]

    def column(arm, key):
        return [run[arm][key] for run in runs]

    show(
        "flight recorder: all_reduce, added us",
        less(column("on", "all_reduce"), column("off", "all_reduce")),
    )
    show("  speech step / without it", over(column("on", "step"), column("off", "step")))
    show("GPU bytes that the shim takes", less(column("shim", "bytes"), column("off", "bytes")), 0)


def between_processes(label, rounds, measure):
    times = in_turns(
        rounds, 0, on=lambda: measure(WITH_SHIM), off=lambda: measure({}), again=lambda: measure({})
    )
    show(label, over(times["on"], times["off"]), 1.02, f"{median(times['off']) / 1e3:.1f} ms")
    show("  control", over(times["again"], times["off"]))


def start_torch(variables):
    code = "import os, torch; torch.ones(1, device='cuda').item(); os._exit(0)"
    start = time.perf_counter()
    subprocess.run([sys.executable, "-c", code], env=os.environ | variables, check=True)
    return (time.perf_counter() - start) * 1e6


PARTS = {
    "steps": lambda: print(child("in_one_process", WITH_SHIM | recorder(0)), end="", flush=True),
    "launches": lambda: print(child("launches", WITH_SHIM), end="", flush=True),
    "recorders": recorders,
    "full-cache": lambda: between_processes(
        "STFT and LSTM, cache full / no shim", 3, lambda v: float(child("full_cache_process", v))
    ),
    "import": lambda: between_processes("import torch and a first call / no shim", 5, start_torch),
}

if "--child" in sys.argv:
    globals()[sys.argv[-1]]()
    sys.stdout.flush()
    os._exit(0)
os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[-4:])
for part in sys.argv[2:] or PARTS:
    PARTS[part]()
