// Who holds the card, and the verdicts that follow from it.
#include "process/harness/harness.h"

namespace {

constexpr const char* kHoldCard = "live = gpu.take_everything()\nprint('full')\ntime.sleep(100)";

}  // namespace

TEST_CASE("a failed pinned allocation with ample device memory is pinned-memory") {
  Job job;
  job.set("SIM_PINNED", "64M");
  job.run(job.python("call('cudaHostAlloc', byref(c_void_p()), c_size_t(128 * MIB), 0)"));
  CHECK(job.report().cause == "pinned-memory");
}

TEST_CASE("live plans that hold what is missing are fft-plan-growth, with their line") {
  Job job;
  job.run(job.python(R"(
      live = gpu.Tensor(10 * GIB + 300 * MIB)
      make, plan = function("cufftPlan1d"), c_int()
      while make(byref(plan), 512, 0x29, 1) == 0:  # here
          pass
      sys.exit(1)
  )"));
  const Report report = job.report();
  CHECK(report.cause == "fft-plan-growth");
  CHECK_CONTAINS(report.text, job.line_of("# here"));
}

TEST_CASE("a card that another process holds is other-process-memory") {
  const bool in_container = GENERATE(false, true);
  Job job;
  job.set("SIM_CARD", job.folder / "card")
      .set("SIM_NVML_PID_OFFSET", in_container ? "1000000" : "0");
  const auto victim = job.start(job.python(R"(
      live = gpu.Tensor(16 * MIB)
      print("ready")
      while gpu.free_bytes() > 0:
          time.sleep(0.01)
      gpu.matmul()
  )"));
  victim->await("ready");
  const auto neighbour = job.start_without_shim(job.python(kHoldCard));
  CHECK(victim->wait().ending == "exit 1");
  const Report report = job.report();
  CHECK(report.cause == "other-process-memory");
  CHECK_CONTAINS(report.text, in_container ? "container" : std::to_string(neighbour->pid()));
  CHECK(job.dump().device().other_process_bytes == 11 * kGiB - (300 + 16) * kMiB);
}

TEST_CASE("the ledger names who holds the card, and its parts add up") {
  Job job;
  job.set("SIM_CARD", job.folder / "card");
  const auto neighbour =
      job.start_without_shim(job.python("live = gpu.Tensor(GIB)\nprint('ready')\ntime.sleep(100)"));
  neighbour->await("ready");
  job.only_record().run(job.python(R"(
      weights = [gpu.Tensor(GIB) for _ in range(6)]  # largest
      gpu.Tensor(GIB)
      gpu.allocator.empty_cache()
      for batch in range(1, 1002):
          gpu.fft(512, batch)
      gpu.matmul(), gpu.lstm(), gpu.svd()
      call("cublasDestroy_v2", gpu.create("cublasCreate_v2"))
      gpu.Communicator("alone", 0, 1).all_reduce()
      call("cudaMallocAsync", byref(c_void_p()), c_size_t(64 * MIB), None)
      rest = gpu.take_everything()
      gpu.create("cusolverDnCreate")
  )"));
  const Dump dump = job.dump();
  CHECK(dump.held(HolderKind::Library, Library::Cublas) == 66 * kMiB);
  CHECK(dump.held(HolderKind::Library, Library::Cudnn) == 26 * kMiB);
  CHECK(dump.held(HolderKind::Library, Library::Cusolver) == 100 * kMiB);
  CHECK(dump.held(HolderKind::Library, Library::Nccl) == 564 * kMiB);
  CHECK(dump.held(HolderKind::FftPlans) + dump.held(HolderKind::Library, Library::Cufft) ==
        18 * kMiB);
  const Device device = dump.device();
  CHECK(device.live_plans == 1001);
  CHECK(device.other_process_bytes == kGiB + 300 * kMiB);
  const uint64_t attributed = device.free_bytes + device.other_process_bytes +
                              dump.held(HolderKind::Application) + dump.held(HolderKind::Library) +
                              dump.held(HolderKind::FftPlans);
  CHECK(device.total_bytes - attributed == 300 * kMiB);

  const auto sites = dump.entries<Site>(SectionKind::Sites);
  const Site largest = *std::max_element(sites.begin(), sites.end(),
                                         [](auto& a, auto& b) { return a.bytes < b.bytes; });
  // Python 3.13 reaches one line by several native stacks, and each of those is a site.
  Site line{};
  for (const Site& site : sites) {
    if (site.python_stack != largest.python_stack) continue;
    line.bytes += site.bytes;
    line.count += site.count;
  }
  CHECK(line.bytes == 6 * kGiB);
  CHECK(line.count == 6);
  CHECK_CONTAINS(dump.python_stack(largest.python_stack), job.line_of("# largest"));
  CHECK_CONTAINS(job.report().text, job.line_of("# largest"));
}
