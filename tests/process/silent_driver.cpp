// A driver that holds the shim's question about an event, as it is known to hold PyTorch's.
#include "process/harness/harness.h"
#include "process/harness/training.h"

namespace {

constexpr const char* kHolding = R"(
time.sleep(0.3)
def hold(milliseconds=100_000): function("sim_next_query_takes")(milliseconds)
def exchange():
    if os.environ["OPERATION"] == "collective": return world.all_reduce()
    call("ncclRecv" if rank else "ncclSend", None, c_size_t(8), 7, 1 - rank, world.comm, world.stream)
def say(text): print(text, file=sys.stderr, flush=True)
)";
constexpr const char* kNoAnswer = "has had no answer from the driver";
constexpr const char* kLack = "The driver stopped answering";

bool is_likely(const Report& report) { return count_of(report.text, "Confidence: likely") != 0; }

Report report_once(const Job& job, const std::string& cause) {
  eventually([&] { return job.report().cause == cause; }, Seconds(15));
  return job.report();
}

}  // namespace

TEST_CASE("the absent rank is named whichever ranks' drivers have stopped answering") {
  const std::string held = GENERATE("[0]", "[1]", "[0, 1]");
  Job job;
  job.set("OPERATION", GENERATE("collective", "transfer"));
  const Ranks ranks =
      start_training(job, 2, std::string(kHolding) + "if rank in " + held + R"(: hold()
for step in range(40): exchange()
if rank == 0: exchange()
threading.Timer(1.5, say, ["waiting"]).start()
if rank == 0: call("cudaStreamSynchronize", world.stream)
time.sleep(100)
)");
  for (const auto& rank : ranks) rank->await("waiting");
  if (held != "[1]") ranks[0]->await(kNoAnswer);
  const Report report = report_once(job, "rank-absent");
  INFO(report.text);
  CHECK(report.cause == "rank-absent");
  CHECK(report.rank == 1);
  // The absent rank may be held up by an operation that it had entered.
  CHECK(is_likely(report) == (held != "[0]"));
  CHECK((count_of(report.text, kLack) != 0) == (held != "[0]"));
}

TEST_CASE("a mismatch is found although the ranks ran far past it with no answer") {
  Job job;
  const Ranks ranks = start_training(job, 2, std::string(kHolding) + R"(
hold(), world.all_reduce(8 + rank)
for step in range(30 + rank): world.all_reduce()
time.sleep(100)
)");
  for (const auto& rank : ranks) rank->await(kNoAnswer);
  CHECK(report_once(job, "collective-mismatch").cause == "collective-mismatch");
}

TEST_CASE("a rank whose driver does not answer keeps its heartbeat, and is not called stopped") {
  Job job;
  const Ranks ranks = start_training(job, 2, std::string(kHolding) + R"(
if rank == 0: hold(), world.all_reduce()
time.sleep(6), say("waiting"), time.sleep(100)
)");
  ranks[0]->await("waiting");
  CHECK(job.dump_of(ranks[0]->pid()).header.heartbeat_time > kHeartbeatLimitNs);
  for (const auto& rank : ranks) rank->send(SIGTERM);
  wait_for_all(ranks);
  const Report report = job.report();
  CHECK(report.cause == "rank-absent");
  CHECK(report.rank == 1);
  CHECK(count_of(report.text, "stopped") == 0);
}

TEST_CASE("what its peer has finished is no hang of a rank whose driver is silent for a while") {
  Job job;
  const Ranks ranks = start_training(job, 2, std::string(kHolding) + R"(
if rank == 0: hold(4000)
world.all_reduce(), world.wait()
while not os.path.exists("go"): time.sleep(0.05)
world.all_reduce(), world.wait()
)");
  ranks[0]->await(kNoAnswer);
  const Report meanwhile = job.report();
  CHECK(meanwhile.cause == "healthy");
  CHECK_CONTAINS(meanwhile.text, kLack);
  CHECK(eventually([&] { return count_of(job.report().text, kLack) == 0; }, Seconds(10)));
  write_file(job.folder / "go", "");
  for (const Outcome& outcome : wait_for_all(ranks)) CHECK(outcome.ending == "exit 0");
  CHECK(job.report().cause == "healthy");
}

TEST_CASE("a stall that the job aborts is likely when no rank's driver has answered") {
  Job job;
  job.set("SIM_NCCL_STALL_AT", "21");
  wait_for_all(start_training(job, 2, std::string(kHolding) + R"(
hold(), world.all_reduce(), time.sleep(2)
gpu.call("ncclCommAbort", world.comm)
os._exit(1)
)"));
  const Report report = job.report();
  CHECK(report.cause == "transport-stall");
  CHECK(is_likely(report));
  CHECK_CONTAINS(report.text, kLack);
}

TEST_CASE("a suspended job whose watchdog aborts as it resumes has not hung") {
  Job job;
  job.set("SIM_NCCL_STALL_AT", "21");
  const Ranks ranks = start_training(job, 2, std::string(kHolding) + R"(
world.all_reduce(), say("stopping")
os.kill(os.getpid(), signal.SIGSTOP)
gpu.call("ncclCommAbort", world.comm), time.sleep(0.3)
raise RuntimeError("the watchdog's time is up")
)");
  for (const auto& rank : ranks) rank->await("stopping");
  pause_for(Seconds(5.5));
  for (const auto& rank : ranks) rank->send(SIGCONT);
  wait_for_all(ranks);
  CHECK(job.report().cause == "application-error");
}
