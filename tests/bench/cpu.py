"""`make bench`: the shim's own costs, around an empty function, on the simulated device."""

import ctypes
import os
import re
import subprocess
import sys
import time
from functools import partial
from pathlib import Path
from statistics import median

from figures import HOOKED, REAL, UNWIND, in_turns, less, over, show

BUILD = Path(sys.argv[1]).resolve()
SHIM = {"LD_PRELOAD": str(BUILD / "libcuguard.so")}
CALLS = 20_000
libc = ctypes.CDLL(None)


class Loop(ctypes.Structure):
    _fields_ = [
        *((name, ctypes.c_int) for name in ("leaf", "is_random", "padding", "calls", "result")),
        ("nanoseconds", ctypes.c_double),
    ]


def load_loops():
    plan = ctypes.c_int()
    assert ctypes.CDLL("libcufft.so.12").cufftPlan1d(ctypes.byref(plan), 512, 0x29, 1) == 0
    loops = ctypes.CDLL(str(BUILD / "bench/loops.so"))
    loops.prepare(bytes(BUILD / "bench/loops.so"))
    return loops


def hot_calls():
    loops = load_loops()

    def on_threads(leaf, padding, is_random=False, count=1, calls=CALLS):
        """Threads of their own have no Python frames."""
        jobs = [(ctypes.c_ulong(), Loop(leaf, is_random, padding, calls)) for _ in range(count)]
        for thread, loop in jobs:
            libc.pthread_create(ctypes.byref(thread), None, loops.visit_stacks, ctypes.byref(loop))
        for thread, _ in jobs:
            libc.pthread_join(thread, None)
        return [loop for _, loop in jobs]

    padding = 33 - on_threads(UNWIND, 1)[0].result
    assert on_threads(UNWIND, padding)[0].result == 32
    assert on_threads(HOOKED, padding)[0].result == 0

    def native(leaf, **options):
        return lambda: median(loop.nanoseconds for loop in on_threads(leaf, padding, **options))

    def under_python(leaf):
        if len(list(walk_frames())) < 32:
            return under_python(leaf)
        loop = Loop(leaf, False, 1, CALLS)
        loops.visit_stacks(ctypes.byref(loop))
        return loop.nanoseconds

    def compare(label, target, hooked, real, **options):
        plain = {"bare": native(REAL, **options), "unwind": native(UNWIND, **options)}
        times = in_turns(40, hooked=hooked, real=real, **plain)
        added, unwind = less(times["hooked"], times["real"]), less(times["unwind"], times["bare"])
        show(label, over(added, unwind), target, f"{median(added):.0f} ns, {median(unwind):.0f} ns")

    compare("hot call / unw_backtrace, loop order", 0.4, native(HOOKED), native(REAL))
    shuffled = {"is_random": True}
    compare("  random order", 1.5, native(HOOKED, **shuffled), native(REAL, **shuffled), **shuffled)
    compare(
        "  32 Python frames more", 1.0, lambda: under_python(HOOKED), lambda: under_python(REAL)
    )
    compare("  control: unw_backtrace / itself", None, native(UNWIND), native(REAL))
    many = {"count": 16, "calls": 5 * CALLS}
    times = in_turns(
        15,
        one=native(HOOKED),
        many=native(HOOKED, **many),
        real_one=native(REAL),
        real_many=native(REAL, **many),
    )
    show("cost per call, 16 threads / one", over(times["many"], times["one"]), 1.2)
    show("  control: the same without the shim", over(times["real_many"], times["real_one"]))


def tensors():
    ctypes.CDLL("libc10_cuda.so", os.RTLD_GLOBAL)
    report = load_loops().report_tensors
    report.restype = ctypes.c_double
    report(HOOKED, 1000, 0)  # The first tensors are followed with their stacks.
    for label, steps, other_bytes in (
        ("a tensor's report, added ns", 100, 0),
        ("  after 4 MiB of other memory", 2, 4 << 20),
    ):
        hooked, real = (partial(report, leaf, steps, other_bytes) for leaf in (HOOKED, REAL))
        times = in_turns(40, hooked=hooked, real=real, again=real)
        show(label, less(times["hooked"], times["real"]))
        show("  control", less(times["again"], times["real"]))


def walk_frames():
    frame = sys._getframe(1)
    while frame:
        yield frame
        frame = frame.f_back


def resident_mib():
    return int(re.search(r"VmRSS:\s*(\d+)", Path("/proc/self/status").read_text())[1]) / 1024


def many_stacks():
    loops = load_loops()
    for _ in range(10 if "LD_PRELOAD" in os.environ else 1):
        loops.visit_many_stacks(10_000_000)
        print(resident_mib())


def child(name, variables):
    command = [sys.executable, __file__, BUILD, name]
    return subprocess.run(
        command, env=os.environ | variables, check=True, stdout=subprocess.PIPE, text=True
    ).stdout


def start_process(variables):
    environment = os.environ | variables
    start = time.perf_counter()
    os.waitpid(os.posix_spawn("/bin/true", ["true"], environment), 0)
    return (time.perf_counter() - start) * 1e3


def main():
    print(child("hot_calls", SHIM), child("tensors", SHIM), sep="", end="")
    times = in_turns(
        300,
        shim=lambda: start_process(SHIM),
        plain=lambda: start_process({}),
        again=lambda: start_process({}),
    )
    show("starting a process, added ms", less(times["shim"], times["plain"]), 1)
    show("  control", less(times["again"], times["plain"]))
    if "quick" not in sys.argv:
        plain = float(child("many_stacks", {}))
        added = [float(line) - plain for line in child("many_stacks", SHIM).split()]
        show("host MiB after 100 million calls", added[-1:], 32, f"{added[0]:.2f} after 10 million")


{"hot_calls": hot_calls, "tensors": tensors, "many_stacks": many_stacks}.get(sys.argv[-1], main)()
