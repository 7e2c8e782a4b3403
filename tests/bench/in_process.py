"""The parts of `make bench-gpu` that take turns inside one process, which has the shim preloaded.

Step times differ between processes by more than the shim costs.
"""

import ctypes
import os
import sys
import time
from functools import partial
from pathlib import Path
from statistics import median

import torch
import workloads
from figures import HOOKED, REAL, in_turns, less, over, show
from switches import Switches, allocation_history, completion_events

CORES = os.sched_getaffinity(0)
SETTLING_SECONDS = 1.5  # In which the marks find the spacing that they have in a long job.
EMPTY_KERNEL = b".version 7.0\n.target sm_70\n.address_size 64\n.entry empty() { ret; }"


def timed(step, count, wait_each=True, warm_up=1):
    """Microseconds for one step. The first after a switch is not like those of a running job."""
    for _ in range(warm_up):
        step()
    torch.cuda.synchronize()
    start = time.perf_counter()
    for _ in range(count):
        result = step()
        if wait_each:
            result.item()
    return (time.perf_counter() - start) / count * 1e6


def pin_threads():
    """The two threads of a step take turns, so they share a core. The others keep off it."""
    *others, own = sorted(CORES)
    for task in Path("/proc/self/task").iterdir():
        is_step = int(task.name) == os.getpid() or "autograd" in (task / "comm").read_text()
        os.sched_setaffinity(int(task.name), [own] if is_step else others or [own])


def compare(switches, rounds, measure, **arms):
    """Each arm is a context manager. The baseline runs twice, as "off" and "again"."""

    def turn(arm):
        with arm():
            return measure()

    switches.prepare(measure)
    pin_threads()
    with switches.shim_on():
        end = time.monotonic() + SETTLING_SECONDS
        while time.monotonic() < end:
            measure()
    arms |= {"off": switches.shim_off, "again": switches.shim_off}
    return in_turns(rounds, **{name: partial(turn, arm) for name, arm in arms.items()})


def compare_steps(switches, label, target, rounds, measure):
    """The shim runs as often as the baseline, or the branch predictor would favour that."""
    times = compare(switches, rounds, measure, shim=switches.shim_on, twice=switches.shim_on)
    ratios = over(times["shim"] + times["twice"], times["off"] + times["again"])
    show(label, ratios, target, f"{median(times['off']):.0f} us")
    show("  control", over(times["again"], times["off"]))


def all_reduce(switches):
    measure = partial(timed, workloads.all_reduce(), 40, wait_each=False, warm_up=10)
    with completion_events():
        times = compare(
            switches,
            1500,
            measure,
            shim=switches.shim_on,
            recorder=switches.flight_recorder,
            python_only=partial(switches.flight_recorder, native_stacks=False),
        )
    added = {name: less(values, times["off"]) for name, values in times.items()}
    recorder = median(added["recorder"])
    show("all_reduce, added us", added["shim"], None, f"{median(times['off']):.1f} us")
    show("  control", added["again"])
    show("  the flight recorder instead", added["recorder"])
    show("  the same without native stacks", added["python_only"])
    show("  the shim's / the flight recorder's", [us / recorder for us in added["shim"]], 0.5)


def speech(switches):
    measure = partial(timed, workloads.speech_model(), 2)
    compare_steps(switches, "speech step / no shim", 1.02, 800, measure)


def show_profile(switches, title, rounds, step, count):
    """What the shim adds inside each function. Both arms are timed, so the clock's cost cancels."""

    def turn(through_shim):
        with switches.routed(through_shim, is_timed=True):
            step()
            switches.library.route_calls(through_shim, True)  # Resets the stopwatches.
            for _ in range(count):
                step()
            return switches.stopwatches()

    switches.prepare(step)
    pin_threads()
    turns = in_turns(rounds, shim=partial(turn, True), off=partial(turn, False))
    print(f"{title}: added us, by function")
    for name in sorted(turns["off"][0][0]):
        if calls := median(calls[name] for calls, _ in turns["off"]) / count:
            took = {arm: [ns[name] / count / 1e3 for _, ns in turns[arm]] for arm in turns}
            added = less(took["shim"], took["off"])
            each = (
                f"{median(added) / calls * 1e3:.0f} of {median(took['off']) / calls * 1e3:.0f} ns"
            )
            show(f"  {name}", added, None, f"{calls:.0f} calls, {each}")


def profile(switches):
    step = workloads.speech_model()
    show_profile(switches, "speech step", 400, lambda: step().item(), 1)
    with completion_events():
        show_profile(switches, "all_reduce", 400, workloads.all_reduce(), 40)


def recorders(switches):
    measure = partial(timed, workloads.speech_model(), 2)
    times = compare(
        switches, 100, measure, history=allocation_history, recorder=switches.flight_recorder
    )
    show("speech step, allocation history / none", over(times["history"], times["off"]))
    show("speech step, flight recorder / none", over(times["recorder"], times["off"]))


def graph(switches):
    measure = partial(timed, workloads.as_graph(workloads.speech_model()), 10)
    compare_steps(switches, "speech step as a graph / no shim", 1.002, 400, measure)


def transformer(switches):
    measure = partial(timed, workloads.transformer(), 1)
    compare_steps(switches, "transformer step / no shim", 1.002, 1500, measure)


def exact_steps(switches):
    measure = partial(timed, workloads.speech_model(), 2)
    compare_steps(switches, "speech step / no shim", None, 50, measure)
    measure = partial(timed, workloads.transformer(), 1)
    compare_steps(switches, "transformer step / no shim", 1.05, 15, measure)


def full_cache(switches):
    def flushes():
        return torch.cuda.memory_stats()["num_alloc_retries"]

    def measure():
        before = flushes()
        microseconds = timed(epoch, 1, warm_up=0)
        counts.append(flushes() - before)
        return microseconds

    switches.prepare(workloads.all_reduce())  # So that the ballast sees all that is free.
    epoch, counts = workloads.full_cache_lstm(), []
    compare_steps(switches, "STFT and LSTM, cache full / no shim", 1.02, 12, measure)
    show("  flushes of the cache in a turn", counts)
    show_profile(switches, "the same epoch", 5, epoch, 1)


def launches(switches):
    driver, loops = ctypes.CDLL("libcuda.so.1"), ctypes.CDLL(str(switches.build / "bench/loops.so"))
    loops.launch_kernels.restype = ctypes.c_double
    module, kernel = ctypes.c_void_p(), ctypes.c_void_p()
    assert driver.cuModuleLoadData(ctypes.byref(module), EMPTY_KERNEL) == 0
    assert driver.cuModuleGetFunction(ctypes.byref(kernel), module, b"empty") == 0

    def launch(which):
        torch.cuda.synchronize()
        return loops.launch_kernels(which, kernel, 200)

    arms = {"shim": HOOKED, "off": REAL, "again": REAL}
    with switches.shim_on():
        times = in_turns(1000, **{name: partial(launch, which) for name, which in arms.items()})
    bare = times["off"]
    added = over(less(times["shim"], bare), bare)
    show("added to a launch / the launch", added, None, f"{median(bare):.0f} ns")
    show("  control", over(less(times["again"], bare), bare))


def set_up(build):
    switches = Switches(build)
    workloads.join_alone()
    workloads.all_reduce()()
    switches.take_flight_recorder()
    return switches


if __name__ == "__main__":
    ready = set_up(Path(sys.argv[1]))
    for part in sys.argv[2:]:
        globals()[part.replace("-", "_")](ready)
    os._exit(0)
