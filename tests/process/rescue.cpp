// A starved call gets the framework's idle cache, or its own error in bounded time.
#include "process/harness/harness.h"

namespace {

constexpr Seconds kLongestWait{10};

/// Runs `source` after posing as PyTorch, with no reserve. `starve()` prints how a call ended.
Outcome run_starving(Job& job, const std::string& source) {
  write_file(job.folder / "starve.py", R"(
import ctypes, time, stand_in as gpu
gpu.pose_as_torch()
create = gpu.function("cublasCreate_v2")
def starve():
    start = time.monotonic()
    status = create(ctypes.byref(ctypes.c_void_p()))
    print(f"status {status} milliseconds {1000 * (time.monotonic() - start):.0f}")
)");
  return job.set("CUGUARD_RESERVE", "0").run(job.python("from starve import starve\n" + source));
}

void check_blocked(const Job& job, const Outcome& outcome, RescueOutcome why) {
  CHECK(outcome.ending == "exit 0");
  CHECK(outcome.number("status") != 0);
  CHECK(Seconds(outcome.number("milliseconds") / 1000.0) < kLongestWait);
  CHECK(job.dump_of(outcome.pid).rescues().at(0).outcome == why);
}

}  // namespace

TEST_CASE("each starved call is rescued with the framework's cache") {
  const std::string work = GENERATE(
      "gpu.fft(512)", "gpu.convolve()", "call('cudnnRNNForward', cudnn, *[None] * 19)",
      "gpu.matmul()", "gpu.svd()", "world.all_reduce()", "gpu.create('cudaStreamCreate')",
      "gpu.launch('fresh')", "call('cudaStreamCreateWithPriority', byref(c_void_p()), 0, 0)",
      "call('cuModuleLoadData', byref(c_void_p()), byref(c_size_t(MIB)))",
      "call('cuLaunchKernel', kernel, *[1] * 6, 0, None, None, None)",
      "call('cudaGraphInstantiate', byref(c_void_p()), graph, c_size_t(0))");
  INFO(work);
  Job job;
  const Outcome outcome = run_starving(job, R"(
cudnn, world = gpu.create("cudnnCreate"), gpu.Communicator("alone", 0, 1)
graph, library, kernel = c_void_p(), c_void_p(), c_void_p()
call("cudaStreamBeginCapture", world.stream, 0)
call("cudaStreamEndCapture", world.stream, byref(graph))
call("cuLibraryLoadData", byref(library), byref(c_size_t(MIB)), None, None, 0, None, None, 0)
call("cuLibraryGetKernel", byref(kernel), library, b"lazy")
live = gpu.fill_card()
modules = set(sys.modules)
)" + work + R"(
assert function("cudaGetLastError")() == 0 and set(sys.modules) == modules
)");
  CHECK(outcome.ending == "exit 0");
  const Dump dump = job.dump();
  CHECK(dump.header.failures == 0);
  CHECK(dump.header.rescues == 1);
  const auto rescue = dump.rescues().at(0);
  CHECK(rescue.outcome == RescueOutcome::Rescued);
  CHECK(rescue.freed_bytes == 2 * kGiB);
  CHECK(rescue.duration > 0);
  CHECK_CONTAINS(rescue.texts.at(0), "PyTorch");
  CHECK_CONTAINS(outcome.err, "cuguard: ");
  CHECK(job.report().cause == "rescued");
}

TEST_CASE("a later FFT plan is made again, and the job prints what it would with room") {
  Job job;
  const Outcome outcome = run_starving(job, R"(
gpu.fft(512)
live = gpu.fill_card()
print(sum(gpu.fft_plan(512, batch).value for batch in range(2, 1400)))
)");
  CHECK(outcome.ending == "exit 0");
  CHECK(job.report().cause == "rescued");
  const Command with_room = job.python(
      "gpu.fft(512)\nprint(sum(gpu.fft_plan(512, batch).value for batch in range(2, 1400)))");
  CHECK(outcome.out == job.run_without_shim(with_room).out);
}

TEST_CASE("an allocation on NCCL's helper thread is rescued") {
  Job job;
  CHECK(run_starving(job, R"(
first, second = gpu.Communicator("first", 0, 1), gpu.Communicator("second", 0, 1)
first.all_reduce()
first.wait()
live = gpu.fill_card()
second.all_reduce()
)")
            .ending == "exit 0");
  const Dump dump = job.dump();
  CHECK(dump.rescues().at(0).thread != dump.header.pid);
  CHECK(job.report().cause == "rescued");
}

TEST_CASE("CuPy's pool is given back") {
  Job job;
  job.set("CUGUARD_RESERVE", "0");
  CHECK(job.run(job.python("gpu.pose_as_cupy()\nlive = gpu.fill_card()\ngpu.fft(512)")).ending ==
        "exit 0");
  CHECK_CONTAINS(job.dump().rescues().at(0).texts.at(0), "CuPy");
}

TEST_CASE("an idle stream-ordered pool is given back") {
  Job job;
  job.set("CUGUARD_RESERVE", "0");
  CHECK(job.run(job.python(R"(
      address, pool = c_void_p(), c_void_p()
      call("cudaDeviceGetDefaultMemPool", byref(pool), 0)
      call("cudaMemPoolSetAttribute", pool, 4, byref(c_size_t(-1)))
      call("cudaMallocAsync", byref(address), c_size_t(GIB), None)
      call("cudaFreeAsync", address, None)
      live = gpu.take_everything()
      gpu.matmul()
  )"))
            .ending == "exit 0");
  CHECK(job.dump().rescues().at(0).freed_bytes == kGiB);
}

TEST_CASE("with the advised reserve and no rescue, a rescued or starved job finishes") {
  const std::string work = GENERATE("[gpu.fft(512, batch) for batch in range(1, 1401)]",
                                    "gpu.matmul(), gpu.svd(), gpu.lstm(), gpu.fft(8)",
                                    "gpu.Communicator('alone', 0, 1).all_reduce()");
  Job job;
  const std::string source = "live = gpu.fill_card()\n" + work;
  CHECK(run_starving(job, source).ending == "exit 0");
  job.set("CUGUARD_RESERVE", advised_reserve(job.report().remedy)).set("CUGUARD_RESCUE", "off");
  CHECK(job.run(job.python(source)).ending == "exit 0");
}

TEST_CASE("a job that needs a rescue at every step is told what to set") {
  Job job;
  const Outcome outcome = run_starving(job, R"(
for step in range(60):
    live = gpu.fill_card()
    call("cublasDestroy_v2", gpu.create("cublasCreate_v2"))
    del live
    gpu.allocator.empty_cache()
)");
  CHECK(outcome.ending == "exit 0");
  CHECK(job.dump().header.rescues == 60);
  CHECK_CONTAINS(outcome.err, "CUGUARD_RESERVE=");
  CHECK(count_of(outcome.err, "\n") <= 6);
}

TEST_CASE("a rescue that freed nothing is not repeated in a tight loop") {
  Job job;
  const Outcome outcome = run_starving(job, R"(
live = gpu.take_everything()
before = gpu.allocator.flushes
for _ in range(500):
    assert function("cublasCreate_v2")(byref(c_void_p())) == 3
print("flushes", gpu.allocator.flushes - before)
)");
  CHECK(outcome.number("flushes") >= 1);
  CHECK(outcome.number("flushes") <= 20);
  CHECK(job.dump().rescues().at(0).outcome == RescueOutcome::FreedNothing);
}

TEST_CASE("the framework's own allocation starts no rescue") {
  Job job;
  CHECK_QUIET_SUCCESS(run_starving(job, R"(
live = gpu.fill_card()
before = gpu.allocator.flushes
assert function("cudaMalloc")(byref(c_void_p()), c_size_t(MIB)) == 2
assert gpu.allocator.flushes == before
)"));
  CHECK(job.dump().rescues().empty());
}

TEST_CASE("an exception from the framework's cache does not reach the job") {
  Job job;
  const Outcome outcome = run_starving(job, R"(
live = gpu.fill_card()
sys.modules["torch._C"]._cuda_emptyCache = lambda: 1 / 0
starve()
)");
  check_blocked(job, outcome, RescueOutcome::FreedNothing);
  CHECK_LACKS(outcome.err, "Traceback");
}

TEST_CASE("a rescue gives up when another thread keeps the GIL, and is dropped afterwards") {
  Job job;
  const Outcome outcome = run_starving(job, R"(
live, before = gpu.fill_card(), gpu.allocator.flushes
starving = ctypes.CDLL(os.environ["CHILDREN"] + "/fft12.so").transform_later
holder = threading.Timer(0.1, lambda: ctypes.PyDLL("libc.so.6").sleep(12))
holder.start()
elapsed = c_int()
print("status", -starving(1000, byref(elapsed)), "milliseconds", elapsed.value)
time.sleep(0.3)
assert gpu.allocator.flushes == before
)");
  check_blocked(job, outcome, RescueOutcome::GilTimeout);
}

TEST_CASE("a rescue gives up when the caller holds the allocator's lock") {
  Job job;
  const Outcome outcome = run_starving(job, R"(
live = gpu.fill_card()
with gpu.allocator.lock:
    starve()
)");
  check_blocked(job, outcome, RescueOutcome::CacheTimeout);
}

TEST_CASE("a rescue gives up when the runtime holds a lock that cudaFree needs") {
  Job job;
  job.set("SIM_RUNTIME_LOCK", "1");
  const Outcome outcome = run_starving(job, R"(
live, start = gpu.fill_card(), time.monotonic()
try:
    gpu.launch("fresh")
except gpu.CallError as error:
    print(f"status {error.status} milliseconds {1000 * (time.monotonic() - start):.0f}")
)");
  check_blocked(job, outcome, RescueOutcome::CacheTimeout);
}

TEST_CASE("a rescue gives up when emptying the cache waits for a long kernel") {
  Job job;
  const Outcome outcome = run_starving(job, R"(
live = gpu.fill_card()
call("sim_occupy", None, c_size_t(9500))
starve()
)");
  check_blocked(job, outcome, RescueOutcome::CacheTimeout);
}

TEST_CASE("no rescue starts during a capture, which stays sound") {
  Job job;
  const Outcome outcome = run_starving(job, R"(
stream = gpu.create("cudaStreamCreate")
live = gpu.fill_card()
call("cudaStreamBeginCapture", stream, 0)
print("status", function("cudnnCreate")(byref(c_void_p())), "milliseconds", 0)
call("cudaStreamEndCapture", stream, byref(c_void_p()))
gpu.convolve()
)");
  check_blocked(job, outcome, RescueOutcome::InCapture);
}

TEST_CASE("no rescue starts while a collective is unfinished") {
  Job job;
  job.set("SIM_DEVICES", "2");
  const Outcome outcome = run_starving(job, R"(
comms = (c_void_p * 2)()
call("ncclCommInitAll", comms, 2, None)
call("cudaSetDevice", 0)
first, stream = c_void_p(comms[0]), gpu.create("cudaStreamCreate")
call("ncclAllReduce", None, None, c_size_t(8), 7, 0, first, stream)
live = gpu.fill_card()
starve()
call("ncclCommAbort", first)
)");
  check_blocked(job, outcome, RescueOutcome::CollectiveUnfinished);
}

TEST_CASE("no rescue starts once Python is finalising") {
  Job job;
  const Outcome outcome = run_starving(job, R"(
live = gpu.fill_card()
class Late:
    def __del__(self, create=function("cublasCreate_v2"), handle=byref(c_void_p()), write=os.write):
        write(1, b"status %d milliseconds 0" % create(handle))
late = Late()
)");
  check_blocked(job, outcome, RescueOutcome::Finalizing);
}

TEST_CASE("no rescue starts in a child that was forked from a process with a context") {
  Job job;
  const Outcome outcome = run_starving(job, R"(
live, before = gpu.fill_card(), gpu.allocator.flushes
if os.fork() == 0:
    starve()
    print("flushes", gpu.allocator.flushes - before)
    os._exit(0)
os.wait()
)");
  CHECK(outcome.number("status") != 0);
  CHECK(outcome.number("flushes") == 0);
}

TEST_CASE("a worker that was forked before CUDA started is rescued like any process") {
  Job job;
  const Outcome outcome = run_starving(job, R"(
if os.fork() == 0:
    live = gpu.fill_card()
    starve()
    sys.exit(0)
os.wait()
)");
  CHECK(outcome.number("status") == 0);
  CHECK(job.report().cause == "rescued");
}

TEST_CASE("a caller that holds the GIL is rescued after the library has returned") {
  Job job;
  const Outcome outcome = run_starving(job, R"(
live = gpu.fill_card()
gpu.create("cublasCreate_v2", keep_gil=True)
live += gpu.fill_card(GIB)
gpu.fft_plan(512, 1, keep_gil=True)
)");
  CHECK(outcome.ending == "exit 0");
  CHECK(outcome.took < Seconds(7));
  CHECK(job.dump().header.rescues == 2);
}

TEST_CASE("two threads that starve at once are both rescued") {
  Job job;
  const Outcome outcome = run_starving(job, R"(
live, together = gpu.fill_card(), threading.Barrier(2)
call("sim_occupy", None, c_size_t(300))
threads = [threading.Thread(target=lambda: (together.wait(), starve())) for _ in range(2)]
[thread.start() for thread in threads]
[thread.join() for thread in threads]
)");
  CHECK(count_of(outcome.out, "status 0 ") == 2);
  CHECK(job.report().cause == "rescued");
}

TEST_CASE("a rescue on the second device makes no context on the first") {
  Job job;
  job.set("SIM_DEVICES", "2");
  CHECK(run_starving(job, R"(
call("cudaSetDevice", 1)
live = gpu.fill_card()
gpu.matmul()
assert [function("sim_contexts_made")(device) for device in (0, 1)] == [0, 1]
)")
            .ending == "exit 0");
  CHECK(job.dump().rescues().at(0).device == 1);
}

TEST_CASE("a plan that failed in a faulted context starts no rescue") {
  Job job;
  run_starving(job, "live = gpu.fill_card()\nfunction('sim_fault')(700)\ngpu.fft(512)");
  CHECK(job.dump().rescues().empty());
  CHECK(job.report().cause == "device-fault");
}
