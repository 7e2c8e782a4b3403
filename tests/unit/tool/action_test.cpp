// What a verdict tells a scheduler to do, alone and after earlier runs in its folder.
#include "outcome.h"
#include "render/text.h"

namespace {

using cuguard::tool::Action;
using cuguard::tool::Decision;

struct Advised : Decision {
  std::string cause;
  std::string text;

  std::vector<Action> of_findings;
};

/// Each job is a run of its own, an hour after the one before.
Advised after_runs(std::vector<Job> runs) {
  cuguard::tool::Dumps dumps;
  for (size_t index = 0; index < runs.size(); ++index) {
    for (DumpBuilder& each : runs[index]) {
      each.starts_later(3600.0 * static_cast<double>(index));
      each.fact("env.CUGUARD_RUN_ID", std::to_string(index));
      dumps.processes.push_back(cuguard::tool::read_process(
          {"test.cuguard", std::make_shared<const std::string>(each.bytes())}));
    }
  }
  const cuguard::tool::Report report(std::move(dumps), {.newest = true});
  Advised advised{report.verdict.decision, std::string(report.verdict.cause),
                  report_text(report, {})};
  for (const auto& finding : report.findings)
    advised.of_findings.push_back(finding.decision.action);
  UNSCOPED_INFO(advised.text);
  CHECK(advised.exclude.empty() == (advised.action != Action::Exclude));
  CHECK(advised.variables.empty() == (advised.action != Action::RetryWith));
  return advised;
}

Advised first_time(const DumpBuilder& process) { return after_runs({{process}}); }

Job crashing_at(uint32_t line, const std::string& host = "node07") {
  return {DumpBuilder(4711, host).at("/src/a.py", line, "f").call("cufftXtExec").crash(SIGSEGV)};
}

/// Its connection is refused after so many steps.
Job refused_after(int steps, double step_seconds = 0) {
  DumpBuilder process;
  for (int step = 0; step < steps; ++step) process.call("cufftXtExec").pause(step_seconds);
  return {process.raise("ConnectionRefusedError", "[Errno 111] Connection refused").exit(1)};
}

Job with(Job job, const std::string& key, const std::string& value) {
  job[0].fact(key, value);
  return job;
}

DumpBuilder with_reserve(uint64_t reserve) {
  DumpBuilder process;
  process.header.reserve_bytes = process.devices[0].reserve_bytes = reserve;
  return process;
}

Job starving(uint64_t reserve, const std::string& function = "cufftXtMakePlanMany") {
  return {with_reserve(reserve)
              .fill(mib(2))
              .fail(function, 3, {.inner = "cuMemAlloc"})
              .raise("RuntimeError", "CUDA error")
              .exit(1)};
}

Job refused_by(uint64_t reserve) {
  return {with_reserve(reserve)
              .at("/src/model.py", 12, "forward")
              .fill(mib(1124))
              .deny(gib(1), true)
              .raise("torch.OutOfMemoryError", "CUDA out of memory. Tried to allocate 1024.00 MiB.")
              .exit(1)};
}

DumpBuilder faulting_with(int code, const std::string& host = "node07") {
  return DumpBuilder(4711, host).fail("cuStreamSynchronize", code, {.context_error = code}).exit(1);
}

/// Its other rank left no dump, so its verdict is only likely.
Job in_doubt(DumpBuilder process) { return {process.rank(0, 2)}; }

}  // namespace

TEST_CASE("action: a proven cause gets its usual answer the first time") {
  const auto raising = [](const std::string& type, const std::string& message) {
    return first_time(DumpBuilder().call("cufftXtExec").raise(type, message).exit(1)).action;
  };
  CHECK(first_time(DumpBuilder().call("cufftXtExec").exit(0)).action == Action::None);
  CHECK(raising("KeyboardInterrupt", "") == Action::None);
  CHECK(raising("KeyError", "label") == Action::Stop);
  CHECK(raising("OSError", "[Errno 28] No space left on device") == Action::Retry);
  CHECK(raising("OSError", "[Errno 5] Input/output error: '/data/a'") == Action::Retry);
  CHECK(first_time(DumpBuilder().call("cufftXtExec")).action == Action::Retry);
  CHECK(first_time(faulting_with(710)).action == Action::Stop);
  CHECK(first_time(faulting_with(700)).variables.at("CUGUARD_KERNELS") == "core");
  CHECK(first_time(faulting_with(719)).action == Action::Retry);
  CHECK_SAYS(first_time(faulting_with(710)).text, "Action: stop. Do not restart the job");
}

TEST_CASE("action: a broken card, and one that a stranger holds, are excluded by name") {
  DumpBuilder shared;
  shared.neighbour(999, gib(15)).fill(mib(2)).fail("cublasCreate", 3, {.inner = "cuMemAlloc"});
  for (const DumpBuilder& process : {faulting_with(214), shared.exit(1)}) {
    const Advised advised = first_time(process);
    REQUIRE(advised.action == Action::Exclude);
    CHECK(advised.exclude[0].host == "node07");
    CHECK(advised.exclude[0].gpu_uuid.starts_with("GPU-"));
    CHECK_SAYS(advised.text, "without " + advised.exclude[0].gpu_uuid + " on node07");
  }
}

TEST_CASE("action: a job whose own worker holds the card is stopped") {
  Job job = {DumpBuilder(10), DumpBuilder(11)};
  job[1].child_of(job[0]).call("cudaMalloc").pause(5).exit(0);
  job[0].neighbour(11, gib(3)).fill(mib(2)).deny(gib(1));
  job[0].raise("torch.OutOfMemoryError", "CUDA out of memory.").exit(1);
  const Advised advised = after_runs({job});
  CHECK(advised.cause == "other-process-memory");
  CHECK(advised.action == Action::Stop);
}

TEST_CASE("action: hosts without a driver are excluded only when it worked on another") {
  const auto without_driver = [](int rank) {
    return DumpBuilder(100, "node" + std::to_string(rank))
        .without_gpu()
        .rank(rank, 3)
        .fail("cuInit", 100, {.severity = cuguard::format::Severity::Probe})
        .raise("RuntimeError", "No CUDA GPUs are available")
        .exit(1);
  };
  Job job = {without_driver(0), without_driver(1), without_driver(2)};
  CHECK(after_runs({job}).action == Action::Retry);
  job[1] = DumpBuilder(100, "node1").rank(1, 3).call("cufftXtExec").pause(5).sigterm("srun");
  const Advised advised = after_runs({job});
  REQUIRE(advised.exclude.size() == 2);
  CHECK(advised.exclude[0].host == "node0");
  CHECK(advised.exclude[1].host == "node2");
  CHECK(advised.exclude[0].gpu_uuid.empty());
}

TEST_CASE("action: a rank that finishes early stops the job, unless it was told to go") {
  const auto left_by = [](DumpBuilder leaver) {
    Job job = ranks_at_work(2);
    job[0].enqueue(1, "ncclAllReduce").pause(600).abort(1).exit(1);
    job[1] = leaver.exit(0);
    const Advised advised = after_runs({job});
    CHECK(advised.cause == "rank-absent");
    return advised.action;
  };
  CHECK(left_by(ranks_at_work(2)[1]) == Action::Stop);
  CHECK(left_by(ranks_at_work(2)[1].sigterm("slurmstepd", true)) == Action::Retry);
}

TEST_CASE("action: a type alone stops a job only if that exact type means a bug") {
  const auto raising = [](const std::string& type, const std::string& message) {
    return first_time(DumpBuilder().call("cufftXtExec").raise(type, message).exit(1)).action;
  };
  for (const char* type : {"NameError", "TypeError", "ValueError", "ModuleNotFoundError"})
    CHECK(raising(type, "oops") == Action::Stop);
  for (const char* type : {"RuntimeError", "json.decoder.JSONDecodeError", "ConnectionRefusedError",
                           "urllib.error.HTTPError", "acme.ValueError", "FileNotFoundError"})
    CHECK(raising(type, "oops") == Action::Retry);
  CHECK(raising("KeyError", "Caught KeyError in DataLoader worker process 0.") == Action::Stop);
  CHECK(raising("ValueError", "Connection error, and no file is in the cache") == Action::Retry);
}

TEST_CASE("action: the same root in the next attempt means stop, unless that got further") {
  CHECK(after_runs({crashing_at(1)}).action == Action::Retry);
  CHECK(after_runs({crashing_at(1), crashing_at(1, "other")}).action == Action::Stop);
  CHECK(after_runs({crashing_at(1), crashing_at(2), crashing_at(1, "other")}).action ==
        Action::Retry);
  CHECK(after_runs({refused_after(20), refused_after(20)}).action == Action::Stop);
  CHECK(after_runs({refused_after(20), refused_after(5)}).action == Action::Stop);
  const Advised further = after_runs({refused_after(20), refused_after(40)});
  CHECK(further.action == Action::Retry);
  CHECK_SAYS(further.text, "The run before ended in the same way. This one got further.");
  CHECK(after_runs({{faulting_with(700)}, {faulting_with(700)}}).action == Action::Stop);
}

TEST_CASE("action: a long attempt that did less may have gone on from a checkpoint") {
  CHECK(after_runs({refused_after(40, 60), refused_after(20, 60)}).action == Action::Retry);
  CHECK(after_runs({refused_after(20, 60), refused_after(20, 60)}).action == Action::Stop);
}

TEST_CASE("action: a success, another job or another error between two failures unties them") {
  const Job healthy = {DumpBuilder(99).call("cufftXtExec").exit(0)};
  CHECK(after_runs({crashing_at(1), healthy, crashing_at(1)}).action == Action::Retry);
  CHECK(after_runs({crashing_at(1), healthy, crashing_at(2)}).action == Action::Retry);
  for (const char* key : {"command", "directory", "job_id"}) {
    CAPTURE(key);
    CHECK(after_runs({with(crashing_at(1), key, "a"), with(crashing_at(1), key, "b")}).action ==
          Action::Retry);
    CHECK(after_runs({with(crashing_at(1), key, "a"), with(healthy, key, "b"),
                      with(crashing_at(1), key, "a")})
              .action == Action::Stop);
  }
}

TEST_CASE("action: one program that fails on one card at different lines excludes that card") {
  CHECK(after_runs({crashing_at(1), crashing_at(2)}).action == Action::Exclude);
  CHECK(after_runs({crashing_at(1), crashing_at(2, "other")}).action == Action::Retry);
  CHECK(after_runs({crashing_at(3, "other"), crashing_at(1), crashing_at(2)}).action ==
        Action::Retry);
  CHECK(after_runs({{faulting_with(700)}, crashing_at(2)}).action == Action::Retry);
  const auto after = [](const std::string& first, const std::string& second) {
    return after_runs(
               {with(crashing_at(1), "command", first), with(crashing_at(2), "command", second)})
        .action;
  };
  CHECK(after("python -u a.py --seed 1", "python a.py --seed 2") == Action::Exclude);
  CHECK(after("python -u a.py", "python -u b.py") == Action::Retry);
  CHECK(after("python3 -m speech", "python3 -m vision") == Action::Retry);
}

TEST_CASE("action: a program's failure does not stop the one beside it that is preempted later") {
  const auto beside = [](double seconds) {
    Job job = {DumpBuilder(10), DumpBuilder(11)};
    job[0].call("cufftXtExec").pause(1).raise("TypeError", "oops").exit(1);
    job[1].call("cufftXtExec").pause(seconds).call("cufftXtExec").sigterm("srun");
    return after_runs({job}).action;
  };
  CHECK(beside(2) == Action::Stop);
  CHECK(beside(600) == Action::Retry);
}

TEST_CASE("action: a host that cannot start CUDA twice does not stop the job, and two hosts do") {
  const auto on = [](const std::string& boot) {
    return with({DumpBuilder().without_gpu().fail("cuInit", 802).exit(1)}, "boot_id", boot);
  };
  CHECK(after_runs({on("a"), on("a")}).action == Action::Retry);
  CHECK(after_runs({on("a"), on("b")}).action == Action::Stop);
}

TEST_CASE("action: an error on a host whose CUDA did not start is no fault of the code") {
  for (const char* message : {"", "Expected all tensors to be on the same device"}) {
    const Advised advised =
        first_time(DumpBuilder()
                       .without_gpu()
                       .fail("cuInit", 802, {.severity = cuguard::format::Severity::Probe})
                       .pause(5)
                       .at("/src/a.py", 3, "f")
                       .raise("AssertionError", message)
                       .exit(1));
    CHECK(advised.action == Action::Retry);
    CHECK_SAYS(advised.text, "CUDA_ERROR_SYSTEM_NOT_READY");
  }
}

TEST_CASE("action: a job that exits by itself is never stopped") {
  const Job requeued = {DumpBuilder().call("cufftXtExec").exit(99)};
  CHECK(after_runs({requeued, requeued, requeued}).action == Action::Retry);
}

TEST_CASE("a failure after a run that ended inside a save names that save") {
  const Job cut = {DumpBuilder().at("/src/a.py", 7, "save_checkpoint").call("cufftXtExec")};
  CHECK_SAYS(after_runs({cut, refused_after(1)}).text,
             "The run before (killed) was last seen saving, at a.py:7 in save_checkpoint");
  const Job killed = {DumpBuilder().at("/src/a.py", 9, "step").call("cufftXtExec")};
  CHECK_SAYS(after_runs({killed, refused_after(9)}).text,
             "The run before (killed) was last seen at a.py:9 in step. This one got further.");
}

TEST_CASE("action: a job that is killed again and again is still retried") {
  const Job killed = {DumpBuilder().call("cufftXtExec")};
  CHECK(after_runs({killed, killed, killed}).action == Action::Retry);
}

TEST_CASE("action: a likely verdict says retry until it recurs") {
  const Job asserted = in_doubt(faulting_with(710));
  CHECK(after_runs({asserted}).action == Action::Retry);
  CHECK_SAYS(after_runs({asserted}).text, "only likely");
  CHECK(after_runs({asserted, asserted}).action == Action::Stop);

  const Job broken = in_doubt(faulting_with(214));
  CHECK(after_runs({broken}).action == Action::Retry);
  CHECK(after_runs({in_doubt(faulting_with(214, "other")), broken}).action == Action::Retry);
  CHECK(after_runs({broken, broken}).action == Action::Exclude);
}

TEST_CASE("action: the advised reserve is tried once for each failure") {
  const Advised first = after_runs({starving(0)});
  CHECK(first.variables.at("CUGUARD_RESERVE") == "256M");
  CHECK_SAYS(first.text, "Action: retry-with. Restart the job with CUGUARD_RESERVE=256M.");
  CHECK(after_runs({starving(0), starving(0)}).action == Action::RetryWith);
  CHECK(after_runs({starving(0), starving(mib(256))}).action == Action::Stop);
  CHECK(after_runs({starving(0), starving(mib(256), "cublasCreate")}).action == Action::RetryWith);
}

TEST_CASE("action: a job that starves with one reserve and is refused by the next is stopped") {
  CHECK(after_runs({refused_by(mib(256))}).variables.at("CUGUARD_RESERVE") == "100M");
  CHECK(after_runs({starving(0), refused_by(mib(256)), starving(mib(100))}).action == Action::Stop);
}

TEST_CASE("action: a finding has its own, and a job that survived it has none") {
  const Advised advised = first_time(DumpBuilder()
                                         .fill(mib(2))
                                         .fail("cublasCreate", 3, {.inner = "cuMemAlloc"})
                                         .call("cufftXtExec")
                                         .exit(0));
  CHECK(advised.action == Action::None);
  CHECK(advised.of_findings == std::vector{Action::RetryWith});
}

TEST_CASE("action: report --exit-code exits by the newest run's action, and only when asked") {
  const Folder folder;
  int hour = 0;
  const auto status_after = [&](Job job) {
    ++hour;
    folder.write(std::to_string(hour) + ".cuguard", job[0].starts_later(3600 * hour).bytes());
    CHECK(run_tool("report " + folder.path).status == 0);
    return run_tool("report --exit-code " + folder.path).status;
  };
  CHECK(run_tool("report --exit-code " + folder.path).status == 2);
  CHECK(status_after(crashing_at(1)) == 10);
  CHECK(status_after(crashing_at(2)) == 12);
  CHECK_SAYS(run_tool("report --json " + folder.path).output, R"("gpu_uuid": "GPU-)");
  CHECK(status_after(crashing_at(2)) == 13);
  CHECK(status_after(starving(0)) == 11);
  CHECK_SAYS(run_tool("report --json " + folder.path).output, R"("CUGUARD_RESERVE": "256M")");
  CHECK_SAYS(run_tool("report --html - " + folder.path).output, R"("action":"retry-with. Restart)");
  CHECK(status_after({DumpBuilder().call("cufftXtExec").exit(0)}) == 0);
  CHECK(run_tool("report --exit-code --run 1 " + folder.path).status == 10);
}
