// The application's use of memory from the inside.
#include "cuguard/memory.h"
#include "process/harness/harness.h"

namespace {

/// The line that keeps its tensor finds it in the cache, so the driver never sees that line.
constexpr const char* kGrowing = R"(
      from tensors import Tensor
      def add_to_meter(kept):
          kept.append(Tensor(64 * MIB))  # keeps
      kept = []
      for step in range(200):
          output = Tensor(64 * MIB)
          gradient = Tensor(64 * MIB)
          gradient.free()
          if step < int(os.environ["GROWS_FOR"]):
              add_to_meter(kept)
          output.free()
          time.sleep(0.017)
)";

}  // namespace

TEST_CASE("a leak is warned of once, and named with the line whose tensors stay alive") {
  Job job;
  const Outcome outcome = job.set("GROWS_FOR", "200").run(job.python(kGrowing));
  CHECK(count_of(outcome.err, "will fill the card in about") == 1);
  CHECK(count_of(outcome.err, "CUGUARD_RESERVE") == 0);
  CHECK_CONTAINS(outcome.err, "each step keeps 64 MiB more");
  const Dump dump = job.dump();
  const auto lines = dump.notes<LineNote>(NoteKind::Line);
  REQUIRE(!lines.empty());
  CHECK_CONTAINS(dump.python_stack(lines[0].python_stack), job.line_of("# keeps"));
  const Report report = job.report();
  CHECK_CONTAINS(report.text, "[application-out-of-memory: leak]");
  CHECK_CONTAINS(report.text, "a leak of 64 MiB in each step");
  CHECK_CONTAINS(report.text, job.line_of("# keeps"));
  CHECK(count_of(report.text, "set CUGUARD_RESERVE") == 0);
}

TEST_CASE("more small tensors are followed each time that live memory rises anew") {
  const auto [rises, followed] = GENERATE(table<int, uint64_t>({{1, 2500}, {2, 5000}, {4, 6000}}));
  Job job;
  job.set("RISES", std::to_string(rises)).run(job.python(R"(
      from tensors import Tensor
      kept = [Tensor(GIB)]
      small = Tensor(512)
      for rise in range(1, int(os.environ["RISES"])):
          for _ in range(10_000): small.report(-512), small.report(512)
          kept.append(Tensor(GIB))
      for _ in range(6000): small.address.value += 512; small.report(512)
      Tensor(100 * GIB)
  )"));
  const auto lines = job.dump().notes<LineNote>(NoteKind::Line);
  REQUIRE(!lines.empty());
  const uint64_t most = std::ranges::max(lines, {}, &LineNote::live_count).live_count;
  CHECK((most <= followed && most + 2 >= followed));
}

TEST_CASE("a request that grows is judged by its history, and one of random size is not") {
  const auto [size, grows] = GENERATE(
      table<std::string, bool>({{"step * 200", true},
                                {"step * 800", true},
                                {"2 ** step", true},
                                {"[10, 14, 90, 100, 700, 740, 2000, 12000][step - 1]", false},
                                {"step * 2 if step < 30 else 11000", false}}));
  INFO(size);
  Job job;
  job.run(job.python(R"(
      from tensors import Tensor
      gathered = Tensor(2 * MIB)
      for step in range(1, 100):
          before, gathered = gathered, Tensor(()" +
                     size + R"() * MIB)  # grows
          before.free()
  )"));
  const Report report = job.report();
  CHECK(report.cause == "application-out-of-memory");
  CHECK((count_of(report.text, "growing-request]") == 1) == grows);
  if (!grows) return;
  CHECK_CONTAINS(report.text, "grows is made at " + job.line_of("# grows"));
  CHECK(count_of(report.text, "expandable_segments") == 0);
}

TEST_CASE("a request that grows is seen where the driver is not asked for it") {
  Job job;
  job.run(job.python(R"(
      arena, live = gpu.Tensor(10 * GIB), 0
      def report(address, change):
          global live
          live += change
          function("c10_report_usage")(c_void_p(address), c_size_t(change), c_size_t(live), c_size_t(10 * GIB))  # grows
      def gather(step, size):
          if live + size <= 10 * GIB: return report(step << 12, size)
          function("c10_report_out_of_memory")(c_size_t(size), c_size_t(live), c_size_t(10 * GIB))
          raise gpu.OutOfMemoryError(f"CUDA out of memory. Tried to allocate {size // MIB} MiB")
      for step in range(1, 100):
          gather(step, step * 200 * MIB)
          if step > 1: report((step - 1) << 12, -(step - 1) * 200 * MIB)
  )"));
  CHECK_CONTAINS(job.report().text, "grows is made at " + job.line_of("# grows"));
}

TEST_CASE("a leak and a spike are told by the job's steps, however few and quick they are") {
  const auto [kept, batch, summary] = GENERATE(table<std::string, std::string, std::string>(
      {{"GIB", "GIB", "a leak of 1 GiB in each step"},
       {"0", "6 * GIB if step == 12 else GIB",
        "step 12 needed at least 12 GiB; the 11 before it peaked at 2 GiB"}}));
  Job job;
  job.set("KEPT", kept).set("BATCH", batch).run(job.python(R"(
      from tensors import Tensor
      kept, weights = [], Tensor(MIB)
      for step in range(1, 20):
          gpu.matmul(512)
          hidden = [Tensor(eval(os.environ["BATCH"])) for _ in range(2)]
          gpu.matmul(256)
          for each in hidden: each.free()
          if size := eval(os.environ["KEPT"]): kept.append(Tensor(size))
          time.sleep(0.03)
  )"));
  CHECK_CONTAINS(job.report().text, summary);
}

TEST_CASE("a peak that grows from step to step is no leak, and no job that is too large") {
  const auto [count, grows] = GENERATE(
      table<std::string, bool>({{"step", true}, {"30 if step == 12 else 2 + step % 3", false}}));
  Job job;
  job.set("COUNT", count).run(job.python(R"(
      from tensors import Tensor
      weights = Tensor(MIB)
      def forward(count): return [Tensor(512 * MIB) for _ in range(count)]  # holds
      for step in range(1, 40):
          gpu.matmul(512)
          copies = forward(eval(os.environ["COUNT"]))
          gpu.matmul(256)
          for each in copies: each.free()
          time.sleep(0.03)
  )"));
  const Report report = job.report();
  CHECK_CONTAINS(report.text, grows ? "growing-peak]" : "spike]");
  if (!grows) return;
  CHECK_CONTAINS(report.text, "in 21 tensors, made at " + job.line_of("# holds"));
  CHECK(count_of(report.remedy, "checkpointing") == 0);
}

TEST_CASE("saved activations, and a checkpoint held since the start, are named") {
  Job job;
  job.run(job.python(R"(
      from tensors import Tensor
      exec(compile("def load(): return [Tensor(GIB) for _ in range(3)]", "/env/site-packages/torch/serialization.py", "exec"))
      def forward(): return [Tensor(512 * MIB) for _ in range(20)]
      weights = Tensor(GIB)
      state = load()  # checkpoint
      forward()
  )"));
  const Report report = job.report();
  CHECK_CONTAINS(report.text, "saved activations, takes at least 6.5 GiB of the 10.5 GiB");
  CHECK_CONTAINS(report.text, "4 GiB has been held since before the first step: 3 GiB from " +
                                  job.line_of("# checkpoint"));
  CHECK_CONTAINS(report.remedy, "map_location");
}

TEST_CASE("a smaller batch is not advised for a model or an optimizer that does not fit") {
  const auto [file, function, advice] = GENERATE(table<std::string, std::string, std::string>(
      {{"optim/adam.py", "step", "the optimizer's state"},
       {"nn/modules/module.py", "_apply", "loads at its start"}}));
  Job job;
  job.set("FILE", "/env/site-packages/torch/" + file).set("NAME", function).run(job.python(R"(
      from tensors import Tensor
      name = os.environ["NAME"]
      exec(compile(f"def {name}(): return [Tensor(GIB) for _ in range(8)]", os.environ["FILE"], "exec"))
      weights = Tensor(4 * GIB)
      globals()[name]()
  )"));
  const Report report = job.report();
  CHECK_CONTAINS(report.remedy, advice);
  CHECK(count_of(report.remedy, "smaller batch") == 0);
}

TEST_CASE("memory that grows and levels off gets no warning") {
  Job job;
  const Outcome outcome = job.set("GROWS_FOR", "125").run(job.python(kGrowing));
  CHECK(outcome.ending == "exit 0");
  CHECK(outcome.err.empty());
}

TEST_CASE("PyTorch's profiler still hears of every tensor") {
  Job job;
  const Outcome outcome = job.run(job.python(R"(
      from tensors import Tensor
      Tensor(2 * MIB).free()
      Tensor(4 * MIB)
      print(function("c10_reported_bytes")() // MIB)
  )"));
  CHECK(outcome.out == "4\n");
  const auto curve = job.dump().entries<Sample>(SectionKind::Curve);
  REQUIRE(!curve.empty());
  CHECK(curve.back().most_live_bytes == 4 * kMiB);
}

TEST_CASE("a stream-ordered pool's tensors are followed too") {
  Job job;
  job.run(job.python(R"(
      def allocate(size):
          address = c_void_p()
          if function("cudaMallocAsync")(byref(address), c_size_t(size), None) != 0:
              raise gpu.OutOfMemoryError("Allocation on device 0 would exceed allowed memory")
          return address
      for step in range(130):
          blocks = [allocate((8 if step == 129 else 2) * GIB) for _ in range(2)]
          for block in blocks:
              call("cudaFreeAsync", block, None)
          time.sleep(0.012)
  )"));
  const auto demands = job.dump().notes<DemandNote>(NoteKind::Demand);
  REQUIRE(demands.size() == 1);
  CHECK(demands[0].live_bytes == 8 * kGiB);
  CHECK(demands[0].requested_bytes == 8 * kGiB);
  CHECK_CONTAINS(job.report().text, "needed at least 16 GiB, where the others had peaked at 4 GiB");
}

TEST_CASE("an uncaught out-of-memory error has PyTorch's free blocks listed") {
  Job job;
  job.run(job.python(R"(
      import tensors, types
      gpu.pose_as_torch()
      sys.modules["torch._C"]._cuda_memoryStats = lambda device: {
          name: {"all": {"current": 2}} for name in ("active", "inactive_split", "segment")}
      blocks = [{"size": size * GIB, "state": state}
                for size, state in ((4, "inactive"), (1, "active_allocated"), (2, "inactive"))]
      segment = {"device": 0, "segment_pool_id": (0, 0), "blocks": blocks}
      sys.modules["torch.cuda.memory"] = types.SimpleNamespace(memory_snapshot=lambda: [segment])
      held, tensors.Totals.pinned = gpu.Tensor(6 * GIB), 6 * GIB
      tensors.Tensor(GIB)
      tensors.Tensor(5 * GIB)
  )"));
  const auto caches = job.dump().notes<CacheNote>(NoteKind::Cache);
  REQUIRE(caches.size() == 1);
  CHECK(caches[0].largest_free_bytes == 4 * kGiB);
  CHECK(caches[0].free_bytes == 6 * kGiB);
  const Report report = job.report();
  CHECK_CONTAINS(report.text, "the largest free block was 4 GiB");
  CHECK_CONTAINS(report.remedy, "set PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True ");
}

namespace {

constexpr const char* kManyPlans = R"(
    gpu.launch("warm")
    for batch in range(1, 1500):
        gpu.fft(512, batch)
        if batch % 100 == 0:
            call("cublasDestroy_v2", gpu.create("cublasCreate_v2"))
        gpu.create("cudaStreamCreate") if batch % 50 == 0 else gpu.launch(f"kernel {batch}")
    gpu.matmul(), gpu.lstm(), gpu.svd()
    gpu.Communicator("alone", 0, 1).all_reduce()
)";

/// The advice is a function of this sum, in steps of 128 MiB or more.
uint64_t peak_with_many_plans(Job& job) {
  REQUIRE(job.run(job.python(kManyPlans)).ending == "exit 0");
  uint64_t sum = 0;
  for (const Holder& holder : job.dump().entries<Holder>(SectionKind::Holders)) {
    CHECK(holder.bytes <= holder.peak_bytes);
    sum += holder.peak_bytes;
  }
  return sum;
}

}  // namespace

TEST_CASE("a slow NVML takes nothing from the ledger of a process that has its card to itself") {
  Job quick;
  Job slow;
  CHECK(peak_with_many_plans(slow.set("SIM_NVML_LIST_MS", "20")) == peak_with_many_plans(quick));
}

TEST_CASE("neighbours that allocate at random inflate neither the ledger nor the advice") {
  Job alone;
  const uint64_t peak_alone = peak_with_many_plans(alone);

  const std::string seed = GENERATE("1", "2", "3");
  Job job;
  job.set("SIM_CARD", job.folder / "card").set("SEED", seed);
  const auto neighbour = job.start_without_shim(job.python(R"(
      import random
      random.seed(os.environ["SEED"])
      blocks = [c_void_p() for _ in range(6)]
      call("cudaFree", None)
      print("ready")
      while True:
          block = random.choice(blocks)
          call("cudaFree", block)
          call("cudaMalloc", byref(block), c_size_t(random.randint(1, 500) * 2 * MIB))
  )"));
  neighbour->await("ready");
  const uint64_t peak = peak_with_many_plans(job);
  CHECK(peak <= peak_alone + 64 * kMiB);
  CHECK(peak + 64 * kMiB >= peak_alone);
}
