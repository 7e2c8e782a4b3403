// The job's loop is found with no help from the job, and its steps are compared.
#include <nlohmann/json.hpp>

#include "process/harness/harness.h"

namespace {

using nlohmann::json;

// `backward` works on a thread of autograd's name while its caller waits, as PyTorch's does.
const std::string kLoops = R"(
import _thread, itertools, tensors
module, kernels = c_void_p(), {}
gpu.launch("start"), call("cuModuleLoadData", byref(module), byref(c_size_t(0)))
def launch(name, blocks=64, stream=None):
    if name not in kernels: call("cuModuleGetFunction", byref(kernels.setdefault(name, c_void_p())), module, name.encode())
    call("cuLaunchKernel", kernels[name], blocks, 1, 1, 1, 1, 1, 0, stream, None, None)
def multiply(rows):
    call("cublasSgemm_v2", gpu.handle("cublasCreate_v2"), 0, 0, 512, rows, 512, None, None, 512, None, 512, None, None, 512)
engine = {"asked": _thread.allocate_lock(), "done": _thread.allocate_lock()}
engine["asked"].acquire(), engine["done"].acquire()
exec(compile("def backward(): asked.release(), done.acquire()\n", "site-packages/torch/autograd/graph.py", "exec"), engine)
backward = engine["backward"]
def serve():
    ctypes.CDLL(None).prctl(15, b"pt_autograd_0"), call("cudaSetDevice", 0)
    while engine["asked"].acquire():
        for _ in range(3): launch("gradient"), multiply(8)
        engine["done"].release()
threading.Thread(target=serve, daemon=True).start()
def forward(rows=8, layers=3):
    launch("embed")
    for _ in range(layers): multiply(rows), launch("activate")
def update():
    for _ in range(6):
        launch("average")
        launch("apply")
def evaluate(batches=9):
    for _ in range(batches): forward()
def check(step, last=23):
    if step == last: raise RuntimeError("planted")
)";

json verdict_of(const Job& job) { return json::parse(job.report().json).at("verdict"); }

json run_loop(Job& job, const std::string& source) {
  job.run(job.python(kLoops + source));
  return verdict_of(job);
}

/// Null when there is none.
json difference(const json& verdict, const std::string& what) {
  for (const json& each : verdict.at("differences")) {
    if (each.at("what") == what) return each;
  }
  return {};
}

}  // namespace

TEST_CASE("steps are counted whatever else repeats") {
  using Loop = std::pair<const char*, const char*>;
  const auto [style, source] = GENERATE(values<Loop>({
      {"with logs and evaluations", R"(
evaluate()
for step in itertools.count(1):
    forward(), check(step)
    backward()
    if step % 3 == 0: launch("norm")
    update()
    if step % 4 == 0: evaluate(40)
)"},
      {"with accumulation", R"(
for index in itertools.count():
    forward(), check(index, 22 * 5 + 2)
    backward()
    launch("add_loss", 1)
    if index % 5 == 4: update()
)"},
      {"in epochs", R"(
for epoch in itertools.count():
    launch("shuffle")
    for step in range(1, 7):
        forward(), check(epoch * 6 + step)
        backward()
        update()
    evaluate()
)"},
      {"with three backward passes", R"(
for step in itertools.count(1):
    forward(), check(step)
    backward()
    forward()
    backward()
    update(), forward()
    backward()
    update()
)"},
      {"without an update, after a warm-up", R"(
for _ in range(5): forward(), backward()
for step in itertools.count(1):
    forward(), check(step)
    backward()
)"},
      {"failing before its first launch", R"(
for step in itertools.count(1):
    check(step)
    forward()
    backward()
    update()
)"},
      {"replayed after a warm-up", R"(
for _ in range(11): forward(), backward(), update()
stream, graph, executable = gpu.create("cudaStreamCreate"), c_void_p(), c_void_p()
call("cudaStreamBeginCapture", stream, 0), launch("all", 64, stream), call("cudaStreamEndCapture", stream, byref(graph))
call("cudaGraphInstantiate", byref(executable), graph, c_size_t(0))
for step in itertools.count(1): call("cudaGraphLaunch", executable, stream), check(step)
)"},
      {"decoding", R"(
for step in itertools.count(1):
    launch("prompt")
    for token in range(3 + step % 4):
        forward(), launch("sample")
        check(step)
)"},
      {"with layers before a tail, and a log", R"(
for step in itertools.count(1):
    for layer in range(6):
        launch("relax"), launch("exchange"), check((step, layer), (23, 3))
    launch("advance")
    if step % 10 == 0: launch("measure")
)"},
      {"with a log from the first step on", R"(
for step in itertools.count():
    launch("relax"), launch("exchange"), check(step + 1)
    if step % 8 == 0: launch("measure")
)"},
      {"whose first kernel varies", R"(
for step in itertools.count(1):
    launch("even" if step % 3 else "odd")
    launch("exchange")
    launch("advance"), check(step)
)"},
      {"jitted, with a loop inside that runs on", R"(
import functools
one = gpu.Dim3(1, 1, 1)
def kernel(name): return functools.partial(function("cudaLaunchKernel"), gpu.kernel(name), one, one, None, c_size_t(0), None)
def jitted(turns): list(map(functools.partial.__call__, [kernel("body"), kernel("test")] * turns + [kernel("tail")] * (turns < 99)))
def compile_first(turns): jitted(turns)
for step in itertools.count(1):
    (compile_first if step == 1 else jitted)(3000 if step == 23 else 3 + step % 2), check(step)
)"},
  }));
  CAPTURE(style);
  Job job;
  const json verdict = run_loop(job, source);
  REQUIRE(verdict.at("step").is_object());
  CHECK(verdict.at("step").at("number") == 23);
  CHECK(verdict.at("step").at("ended") == false);
  CHECK_CONTAINS(job.report().text, "step 23");
}

TEST_CASE("nothing is said of steps where the job has no loop") {
  const char* source = GENERATE("forward(layers=1), check(23)",
                                R"(
class Model:
    def __init__(self):
        for _ in range(40): launch("normal"), launch("zero")
Model(), check(23)
)",
                                "forward(layers=24), check(23)",
                                R"(
for _ in range(8):
    forward()
    backward()
update(), check(23)
)");
  CAPTURE(source);
  Job job;
  const json verdict = run_loop(job, source);
  CHECK(verdict.at("step").is_null());
  CHECK(verdict.at("differences").empty());
}

TEST_CASE("a step with a longer batch is told from the earlier ones") {
  Job job;
  const json verdict = run_loop(job, R"(
for step in itertools.count(1):
    rows = 80_000 if step == 23 else 900 + step % 3 * 50
    forward(rows)
    tensors.Tensor(rows * MIB // 4).free()  # logits
    backward()
    update()
)");
  CHECK(verdict.at("step").at("number") == 23);
  CHECK(difference(verdict, "product-rows").at("usual") == 1000);
  CHECK(difference(verdict, "product-rows").at("now") == 80'000);
  CHECK(difference(verdict, "request-bytes").at("usual") == 250 * kMiB);
  CHECK(difference(verdict, "request-bytes").at("now") == 20'000 * kMiB);
  CHECK(difference(verdict, "growing-request-bytes").is_null());
  CHECK_CONTAINS(job.report().text, "have 80,000 rows. The earlier ones had 1,000 at most.");
}

TEST_CASE("a step that is shorter than those before it differs too") {
  Job job;
  const json verdict = run_loop(job, R"(
for step in itertools.count(1):
    forward(40 if step == 23 else 64), check(step)
    backward()
    update()
)");
  CHECK(difference(verdict, "product-rows").at("now") == 40);
  CHECK_CONTAINS(job.report().text, "have 40 rows. Those just before had 64 at least.");
}

TEST_CASE("a step like the others has no differences") {
  Job job;
  const json verdict = run_loop(job, R"(
import random
random.seed(1)
for step in itertools.count(1):
    rows = random.randrange(100, 900)
    forward(rows), tensors.Tensor(rows * MIB // 4).free(), check(step, 200)
    backward()
    update()
)");
  CHECK(verdict.at("step").at("number") == 200);
  CHECK(verdict.at("differences") == json::array());
}

TEST_CASE("an evaluation that keeps each batch is a leak, and one deep pass is not") {
  const bool keeps = GENERATE(true, false);
  Job job;
  const json verdict = run_loop(job.set("KEEPS", keeps ? "1" : ""), R"py(
def train():
    for step in range(12): forward(), backward(), update()
def layer():
    kept.append(tensors.Tensor(128 * MIB))
    kept.append(tensors.Tensor(MIB))
    kept.append(tensors.Tensor(MIB))
    launch("layer")
def validate():
    for batch in range(99):
        if os.environ["KEEPS"]: kept.append(tensors.Tensor(2 * MIB))
        _call_impl(layer)
exec(compile("def _call_impl(forward): forward()", "site-packages/torch/nn/modules/module.py", "exec"))
kept = []
train()
validate()
)py");
  CHECK((verdict.at("detail") == "leak") == keeps);
}

TEST_CASE("a request that grows in an evaluation is named, after the last step") {
  Job job;
  const json verdict = run_loop(job, R"(
def train():
    for _ in range(8):
        forward(), tensors.Tensor(100 * MIB).free()
        backward()
        update()
def score():
    for batch in itertools.count(1):
        forward(), tensors.Tensor(batch * 500 * MIB).free()
train()
score()
)");
  CHECK(verdict.at("step").at("number") == 8);
  CHECK(verdict.at("step").at("ended") == true);
  CHECK(difference(verdict, "growing-request-bytes").at("usual") == 500 * kMiB);
  CHECK(difference(verdict, "growing-request-bytes").at("now") > 10 * kGiB);
  CHECK_CONTAINS(job.report().text, "This was after step 8.");
}

TEST_CASE("a job that has become slower is told from when, and where its time goes") {
  Job job;
  const json verdict = run_loop(job, R"(
def read(step):
    time.sleep(0.1 if step > 80 else 0.01)  # reads
for step in range(1, 121):
    read(step)
    if step == 81: os.environ["SIM_CLOCK_MHZ"] = "900"
    launch("work")
)");
  CHECK(verdict.at("cause") == "healthy");
  CHECK(verdict.at("step").at("number") == 120);
  const json slower = difference(verdict, "step-seconds");
  REQUIRE(slower.is_object());
  const std::string text = slower.at("text");
  CHECK(std::abs(std::stoi(text.substr(text.find_first_of("123456789"))) - 80) <= 3);
  CHECK_CONTAINS(difference(verdict, "line-seconds").at("site").get<std::string>(),
                 job.line_of("# reads"));
  CHECK(difference(verdict, "clock-mhz").at("usual") == 1980);
  CHECK(difference(verdict, "clock-mhz").at("now") == 900);
}

TEST_CASE("slower steps are told with the cgroup's throttling") {
  SKIP_UNLESS(enter_mount_namespace(), kNoMounts);
  const bool is_version_1 = GENERATE(false, true);
  Job job;
  write_file(job.folder / "cgroup", is_version_1 ? "3:cpuset:/\n2:cpu,cpuacct:/\n" : "0::/\n");
  write_file(job.folder / "mountinfo",
             "30 25 0:26 / " + job.folder.string() + " rw - " +
                 (is_version_1 ? "cgroup cgroup rw,cpu,cpuacct\n" : "cgroup2 cgroup2 rw\n"));
  write_file(job.folder / (is_version_1 ? "cpu.cfs_quota_us" : "cpu.max"), "50000 100000\n");
  job.set("STAT", is_version_1 ? "throttled_time {}000000" : "throttled_usec {}000");
  const json verdict = run_loop(job, R"(
for name in (b"cgroup", b"mountinfo"):
    assert ctypes.CDLL(None).mount(name, b"/proc/%d/%s" % (os.getpid(), name), None, 4096, None) == 0
for step in range(1, 111):
    with open("next", "w") as stat: print(os.environ["STAT"].format(max(step - 80, 0) * 50), file=stat)
    os.replace("next", "cpu.stat"), launch("work"), time.sleep(0.1 if step > 80 else 0.01)
)");
  const json throttled = difference(verdict, "throttled-share");
  REQUIRE(throttled.is_object());
  CHECK(throttled.at("usual") == 0);
  CHECK(throttled.at("now") > 0.15);
  CHECK(throttled.at("now") < 0.7);
}

TEST_CASE("a long job's steps are thinned, and none is lost from the outputs") {
  Job job;
  job.set("CUGUARD_RECORD_SIZE", GENERATE("1M", "4M"));
  run_loop(job, R"(
for step in itertools.count(1):
    launch("relax"), launch("exchange"), time.sleep(0.0005), check(step, 1000)
)");
  uint64_t next = 1;
  const json trace = json::parse(job.tool({"trace", job.dump_folder}).out);
  for (const json& event : trace.at("traceEvents")) {
    if (event.value("cat", "") != "step") continue;
    const json& step = event.at("args");
    CHECK(step.at("number") == next);
    if (next > 1 && step.at("finished") == true)
      CHECK(step.at("launches") == 2 * step.at("count").get<int>());
    next += step.at("count").get<uint64_t>();
  }
  CHECK(next == 1001);
  const std::string metrics = job.tool({"metrics", job.dump_folder}).out;
  const size_t line = metrics.find("\ncuguard_step{");
  REQUIRE(line != std::string::npos);
  CHECK(metrics.substr(metrics.find('}', line)).starts_with("} 1000\n"));
}

TEST_CASE("a loop is followed although new code keeps filling the table of sites") {
  Job job;
  const json verdict = run_loop(job, R"(
for step in itertools.count(1):
    forward(), check(step, 60)
    for n in range(100): exec(compile("\n" * (step * 100 + n) + "launch('new')\n", "made.py", "exec"))
    backward()
    update()
)");
  CHECK(verdict.at("step").at("number") == 60);
}
