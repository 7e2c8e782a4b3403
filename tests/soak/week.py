"""One rank of a training job: it goes through HOURS of changes, and then meets FAULT."""

import _ctypes
import contextlib
import ctypes
import json
import os
import shutil
import sys
import threading
import time
from ctypes import byref, c_int64, c_size_t, c_uint64, c_void_p
from pathlib import Path

import stand_in as gpu
import tensors

# What an hour brings. In 17 hours each of these has gone through its table once.
FUNCTIONS = 256
KERNELS_PER_FUNCTION = 4
GROUPS = 32
MODULES = 16
CAUGHT_ERRORS = 64
BLOCKS = 256
BLOCKS_AT_A_CHECKPOINT = 60_000

shim = ctypes.CDLL(None)
rank = int(os.environ.get("RANK", "0"))
size = int(os.environ.get("WORLD_SIZE", "1"))


def repeat(library, name, count, *words):
    library.repeat.restype = c_int64
    took = library.repeat(gpu.function(name), (c_uint64 * 11)(*words), count)
    assert took >= 0, f"{name} failed"
    return took / count


def load_kernels(names):
    module, kernels = c_void_p(), [c_void_p() for _ in names]
    gpu.call("cuModuleLoadData", byref(module), byref(c_uint64(0)))
    for kernel, name in zip(kernels, names):
        gpu.call("cuModuleGetFunction", byref(kernel), module, name.encode())
    return module, kernels


def launch(kernel):
    gpu.call("cuLaunchKernel", kernel, 1, 1, 1, 1, 1, 1, 0, job.stream, None, None)


def generate(number):
    """A function that launches its own kernels. Both carry its number."""
    source = f"def call_{number}(kernels):\n  for k in kernels: launch(k, *rest)\n  matmul()"
    rest = (*[1] * 6, 0, job.stream, None, None)
    scope = {"launch": gpu.function("cuLaunchKernel"), "rest": rest, "matmul": gpu.matmul}
    exec(compile(source, f"/inductor/ab/c{number:051}.py", "exec"), scope)
    return scope.pop(f"call_{number}")


def transfer(name, comm, peer):
    gpu.call(name, None, c_size_t(8), gpu.NCCL_FLOAT, peer, comm, job.world.stream)


def exchange(comm):
    gpu.call("ncclGroupStart")
    for peer in range(size):
        transfer("ncclSend", comm, peer)
        transfer("ncclRecv", comm, peer)
    gpu.call("ncclGroupEnd")


def synchronize():
    gpu.call("cudaDeviceSynchronize")


class Job:
    def start(self):
        self.loop = ctypes.CDLL(os.environ["REPEAT"])
        self.world = gpu.Communicator("world", rank, size)
        self.stream = gpu.create("cudaStreamCreate")
        self.plan = gpu.fft_plan(512, 1).value
        self.kernel = load_kernels(["steady_kernel"])[1][0]
        self.weights = [tensors.Tensor(64 * gpu.MIB) for _ in range(4)]
        self.step()
        gpu.call("cudaStreamBeginCapture", self.stream, 0)
        launch(load_kernels(["captured_kernel"])[1][0])
        graph, self.graph = c_void_p(), c_void_p()
        gpu.call("cuStreamEndCapture", self.stream, byref(graph))
        gpu.call("cuGraphInstantiateWithFlags", byref(self.graph), graph, c_uint64(0))

    def step(self):
        activations = tensors.Tensor(8 * gpu.MIB)
        gpu.matmul()
        launch(self.kernel)
        self.world.all_reduce()
        exchange(self.world.comm)
        activations.free()

    def set_counters(self, count):
        synchronize()
        gpu.call("cudaStreamDestroy", self.stream)
        shim.soak_set_counters(c_uint64(count))
        self.stream = gpu.create("cudaStreamCreate")

    def recompile(self, hour):
        numbers = range(hour * FUNCTIONS, (hour + 1) * FUNCTIONS)
        parts = range(KERNELS_PER_FUNCTION)
        module, kernels = load_kernels([f"triton_{n}_{part}" for n in numbers for part in parts])
        for index, number in enumerate(numbers):
            generate(number)(kernels[index * len(parts) : (index + 1) * len(parts)])
        synchronize()
        gpu.call("cuModuleUnload", module)
        for number in range(hour * MODULES, (hour + 1) * MODULES):
            path = shutil.copy(os.environ["REPEAT"], Path(f"op-{rank}-{number}.so").resolve())
            operator, block = ctypes.CDLL(path), c_void_p()
            repeat(operator, "cudaMalloc", 1, ctypes.addressof(block), 4096)
            gpu.call("cudaFree", block)
            _ctypes.dlclose(operator._handle)
            Path(path).unlink()

    def regroup(self):
        groups = [c_void_p() for _ in range(GROUPS)]
        for group in groups:
            gpu.call("ncclCommSplit", self.world.comm, 0, rank, byref(group), None)
            exchange(group)
        synchronize()
        # Each rank in an order of its own, so that they do not forget the same ones.
        for group in groups[:: -1 if rank else 1]:
            gpu.call("ncclCommDestroy", group)

    def restart_workers(self):
        if (worker := os.fork()) == 0:
            os._exit(0)
        os.waitpid(worker, 0)
        for _ in range(4):
            pinning = threading.Thread(target=self.allocate, args=(1,))
            pinning.start()
            pinning.join()

    def allocate(self, count):
        blocks = [c_void_p() for _ in range(count)]
        for block in blocks:
            gpu.call("cudaMalloc", byref(block), c_size_t(512))
        for block in blocks:
            gpu.call("cudaFree", block)

    def catch_errors(self, hour):
        fail = gpu.function("cufftXtExec")
        for _ in range(CAUGHT_ERRORS // 2):
            fail(-1, None, None, 1)
        for number in range(CAUGHT_ERRORS // 2):
            exec(compile("fail(-1, None, None, 1)", f"probe_{hour}_{number}.py", "exec"))
        with contextlib.suppress(gpu.OutOfMemoryError):
            tensors.Tensor(64 * gpu.GIB)

    def costs(self):
        """Nanoseconds of this thread's processor time for a call: the least of a few turns."""
        calls = {
            "library call": ("cufftXtExec", self.plan, 0, 0, 1),
            "launch": ("cuLaunchKernel", self.kernel.value, *[1] * 6, 0, self.stream.value),
            "control": ("sim_contexts_made", 7),
        }
        turns = [
            {key: repeat(self.loop, name, 100, *words) for key, (name, *words) in calls.items()}
            for _ in range(5)
        ]
        return {key: min(turn[key] for turn in turns) for key in calls}

    def hour(self, hour, hours):
        start = time.thread_time_ns()
        self.recompile(hour)
        self.regroup()
        self.restart_workers()
        self.catch_errors(hour)
        self.allocate(BLOCKS)
        for _ in range(16):
            self.step()
        figures = {"hour": time.thread_time_ns() - start, **self.costs()}
        if hour in (hours // 10, hours - 1):
            figures |= footprint()
        synchronize()
        print(json.dumps(figures), flush=True)


def footprint():
    """The heap is the job's. All other private memory, and the record, counts as the shim's."""
    kibibytes, counted = 0, ""
    for line in Path("/proc/self/smaps").read_text().splitlines():
        key, *rest = line.split()
        if not key.endswith(":"):
            name = rest[4] if len(rest) > 4 else ""
            counted = "" if name == "[heap]" else "Rss:" if "cuguard" in name else "Anonymous:"
        elif key == counted:
            kibibytes += int(rest[0])
    dumps = Path(os.environ["CUGUARD_DIR"]).iterdir()
    return {"memory": kibibytes << 10, "dumps": sum(path.stat().st_size for path in dumps)}


def clean_up():
    """Fails a thousand times, as destructors do on the way out."""
    for _ in range(1000):
        gpu.function("cufftXtExec")(-1, None, None, 1)


def load_batch():
    print("waiting", flush=True)
    time.sleep(60)


def wait_for_gpu():
    print("waiting", flush=True)
    synchronize()


def healthy():
    synchronize()


def library_out_of_memory():
    job.live = gpu.fill_card()
    try:
        gpu.convolve()
    finally:
        clean_up()


def leak():
    while True:
        job.weights.append(tensors.Tensor(256 * gpu.MIB))
        job.step()
        time.sleep(0.08)


def device_fault():
    guilty = load_kernels(["gather_kernel"])[1][0]
    gpu.function("sim_next_kernel_faults")(710, b"gather_kernel", b"index < size")
    launch(guilty)
    try:
        synchronize()
    finally:
        clean_up()


def fault_in_a_graph():
    synchronize()
    gpu.function("sim_occupy")(job.stream, c_uint64(200))
    gpu.call("cuGraphLaunch", job.graph, job.stream)
    gpu.function("sim_fault")(700)
    synchronize()


def kernel_stall():
    endless = load_kernels(["endless_kernel"])[1][0]
    synchronize()
    gpu.function("sim_next_kernel_takes")(c_uint64(60_000))
    launch(endless)
    wait_for_gpu()


def crash():
    operator = ctypes.CDLL(shutil.copy(os.environ["REPEAT"], Path("faulty.so").resolve()))
    operator.repeat(gpu.function("cufftXtExec"), None, 1)


def exception():
    raise ValueError("a label is out of range")


def host_stall():
    synchronize()
    lock = threading.Lock()
    lock.acquire()
    print("waiting", flush=True)
    lock.acquire()


def rank_absent():
    if rank == 1:
        load_batch()
    job.world.all_reduce()
    wait_for_gpu()


def absent_receiver():
    if rank == 1:
        load_batch()
    transfer("ncclSend", job.world.comm, 1)
    wait_for_gpu()


def mismatch():
    job.world.all_reduce(1024 + rank)
    wait_for_gpu()


def main(hours, fault):
    job.start()
    if hours:
        job.set_counters(2**32 - 100)
        job.allocate(BLOCKS_AT_A_CHECKPOINT)
    for hour in range(hours):
        job.hour(hour, hours)
    if hours:
        # The fault's own operation is the one whose low half is 0.
        job.set_counters(2**33 - 3)
    for _ in range(2):
        job.step()
    synchronize()
    globals()[fault]()


job = Job()
main(int(sys.argv[1]), sys.argv[2])
