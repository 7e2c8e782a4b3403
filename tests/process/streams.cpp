// Following the streams neither reorders, blocks nor outlives anything of the job's.
#include "process/harness/kernel_faults.h"

namespace {

std::vector<cuguard::format::Stream> streams_of(const Dump& dump) {
  auto all = dump.entries<cuguard::format::Stream>(SectionKind::Streams);
  std::erase_if(all, [](const auto& each) { return each.launched == 0; });
  return all;
}

}  // namespace

TEST_CASE("no mark holds up another stream of the same hardware queue") {
  Job job;
  const Outcome outcome = job.set("CUDA_DEVICE_MAX_CONNECTIONS", "1").run(with_model(job, R"(
second = gpu.create("cudaStreamCreate")
def work(name, stream, milliseconds): function("sim_next_kernel_takes")(c_size_t(milliseconds)), gpu.launch(name, stream)
for before in (0, 14, 15, 16, 31, 32):
    first = gpu.create("cudaStreamCreate")
    later_layers(before, first), work("receive", first, 100_000)
    if before % 2: call("cudaStreamDestroy", first)
    work("send", second, 1), call("cudaStreamSynchronize", second)
print("writes", function("sim_stream_writes")())
)"));
  CHECK(outcome.ending == "exit 0");
  CHECK(outcome.number("writes") > 0);
}

TEST_CASE("a launch that may start before its predecessor ends gets no mark before it") {
  const auto [allowed, writes] = GENERATE(table<std::string, uint64_t>({{"0", 2}, {"1", 0}}));
  Job job;
  const Outcome outcome = job.set("ALLOWED", allowed).run(with_model(job, R"(
module, kernel = c_void_p(), c_void_p()
call("cuModuleLoadData", byref(module), byref(c_size_t(0)))
call("cuModuleGetFunction", byref(kernel), module, b"early")
attribute = (c_int * 18)(6, 0, int(os.environ["ALLOWED"]))
config = (c_size_t * 7)(1 | 1 << 32, 1, 0, 0, 0, ctypes.addressof(attribute), 1)
call("sim_occupy", None, c_size_t(100_000))
for _ in range(40): call("cuLaunchKernelEx", config, kernel, None, None)
print("writes", function("sim_stream_writes")())
)"));
  CHECK(outcome.number("writes") == writes);
}

TEST_CASE("a green context is left alone once it, or its primary context, has ended") {
  const std::string start = GENERATE("call('cudaSetDevice', 0)", "call('cuInit', 0)");
  Job job;
  CHECK_QUIET_SUCCESS(job.run(job.python(start + R"(
for _ in range(2):
    green, context, module, kernel = (c_void_p() for _ in range(4))
    call("sim_create_green_context", byref(green), 0), call("cuCtxFromGreenCtx", byref(context), green)
    call("cuCtxPushCurrent_v2", context), call("cuModuleLoadData", byref(module), byref(c_size_t(0)))
    call("cuModuleGetFunction", byref(kernel), module, b"step")
    for _ in range(20): call("cuLaunchKernel", kernel, *[1] * 6, 0, None, None, None)
    call("cuCtxPopCurrent_v2", byref(context)), call("cuGreenCtxDestroy", green), time.sleep(0.4)
sys.exit(function("sim_rejected_calls")())
)")));
  CHECK(streams_of(job.dump()).at(0).launched == 40);
}

TEST_CASE("a question that is stuck in the driver holds the job up for a second in all") {
  Job job;
  const Outcome outcome = job.run(with_model(job, R"(
function("sim_next_stream_query_takes")(c_size_t(100_000))
gpu.launch("step"), time.sleep(0.6)
start = time.monotonic()
for _ in range(20):
    stream = gpu.create("cudaStreamCreate")
    gpu.launch("step", stream)
    call("cudaStreamBeginCapture", stream, 2), call("cudaStreamEndCapture", stream, byref(c_void_p()))
    call("cudaStreamDestroy", stream)
print("seconds", int(time.monotonic() - start))
)"));
  CHECK(outcome.ending == "exit 0");
  CHECK(outcome.number("seconds") < 5);
}

TEST_CASE("a queue of short kernels shows its progress, however far apart the marks are") {
  Job job;
  CHECK_QUIET_SUCCESS(job.set("CUGUARD_HANG_AFTER", "1s").run(with_model(job, R"(
later_layers(20_000)
for _ in range(200): function("sim_next_kernel_takes")(c_size_t(10)), gpu.launch("slow")
synchronize()
)")));
  CHECK(job.dump().notes<WindowNote>(NoteKind::Window).empty());
}

TEST_CASE("a persistent kernel beside other work is noted, and not announced") {
  Job job;
  CHECK_QUIET_SUCCESS(job.set("CUGUARD_HANG_AFTER", "1s").run(with_model(job, R"(
will_spin(), gpu.launch("proxy", gpu.create("cudaStreamCreate"))
for _ in range(90): gpu.launch("step"), call("cudaStreamSynchronize", None), time.sleep(0.02)
)")));
  const Dump dump = job.dump();
  CHECK(suspects(dump).contains("proxy"));
  CHECK(span_of(streams_of(dump).at(0)) == 1);
}

TEST_CASE("streams that are idle, or whose threads have ended, make room for later ones") {
  const std::string crowd = GENERATE(
      "for _ in range(140): gpu.launch('early', gpu.create('cudaStreamCreate')), synchronize()",
      R"(
def work(): call("cudaSetDevice", 0), gpu.launch("early", c_void_p(2)), all_there.wait()
all_there = threading.Barrier(140)
threads = [threading.Thread(target=work) for _ in range(140)]
[each.start() for each in threads], [each.join() for each in threads], time.sleep(0.5))");
  Job job;
  job.run(with_model(job, crowd + R"(
will_fault(), gpu.launch("wild", gpu.create("cudaStreamCreate")), synchronize()
)"));
  CHECK(suspects(job.dump()).contains("wild"));
}

TEST_CASE("a stream that waits for a value or a host function blames that wait, and no kernel") {
  Job job;
  const std::string wait = GENERATE("cuStreamWaitValue32_v2", "cuLaunchHostFunc_v2");
  job.set("WAIT", wait);
  const auto child = job.set("CUGUARD_HANG_AFTER", "1s").start(with_model(job, R"(
later_layers(5), synchronize()
call(os.environ["WAIT"], None, None, 1, 0)  # here
later_layers(40), synchronize()
)"));
  child->await("has made no progress");
  const std::string verdict = verdict_of(job.report());
  CHECK_CONTAINS(verdict, "the wait that " + wait + " put on the stream");
  CHECK_CONTAINS(verdict, "queued at " + job.line_of("# here"));
}

TEST_CASE("a record of the default size holds the last 4,096 launches") {
  Job job;
  job.run(with_model(job, "will_fault(), gpu.launch('wild'), synchronize()"));
  CHECK(job.dump().entries<cuguard::format::Launch>(SectionKind::Launches).size() == 4096);
}

TEST_CASE("marks move apart for short launches, also when the job pauses between them") {
  Job job;
  job.run(with_model(job, R"(
for pause in (3, 0):
    for _ in range(700): gpu.launch("short")
    synchronize(), time.sleep(pause)
os._exit(1)
)"));
  const auto marks = std::ranges::count_if(
      job.dump().entries<cuguard::format::Launch>(SectionKind::Launches), [](const auto& each) {
        return each.number > 1100 && each.number <= 1356 &&
               (each.flags & cuguard::format::kMarkedBefore) != 0;
      });
  CHECK(marks == 256 / 32);
}
