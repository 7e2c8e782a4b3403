// Ranks that are only delayed: stopped from outside, or late in each step.
#include "process/harness/harness.h"
#include "process/harness/training.h"

TEST_CASE("a stopped rank is shown as stopped, and is the cause although it entered") {
  Job job;
  job.set("SIM_NCCL_STALL_AT", "21");
  // The second finds the shim's own thread at work, as it asks whether the collective has ended.
  const std::string stop =
      GENERATE("os.kill(os.getpid(), signal.SIGSTOP)", "function('sim_stop_in_next_query')()");
  // After a pause the shim knows that the earlier collectives have ended.
  job.set("PAUSE", GENERATE("0", "0.3"));
  const Ranks ranks = start_training(job, 2, R"(
time.sleep(float(os.environ["PAUSE"]))
world.all_reduce()
if rank: )" + stop + R"(
world.wait()
)");
  ranks[0]->await("ncclAllReduce");
  const Report report = job.report();
  CHECK(report.cause == "rank-absent");
  CHECK(report.rank == 1);
  CHECK_CONTAINS(report.remedy, "kill -CONT");
  CHECK_CONTAINS(job.tool({"watch", "--once", job.dump_folder}).out, "stopped");

  pause_for(Seconds(5));
  for (const int signal : {SIGTERM, SIGCONT}) {
    for (const auto& rank : ranks) rank->send(signal);
  }
  wait_for_all(ranks);
  const Report ended = job.report();
  CHECK(ended.rank == 1);
  CHECK_CONTAINS(ended.text, "was stopped");
}

TEST_CASE("the time for which all ranks were stopped is no hang, but a wait before it is") {
  const bool had_hung = GENERATE(false, true);
  // The second rank may find that its peer has gone before it takes a SIGTERM, or get none.
  const bool outlives_its_peer = GENERATE(false, true);
  Job job;
  job.set("SIM_NCCL_STALL_AT", "21").set("WAIT", had_hung ? "2" : "0");
  const Ranks ranks = start_training(job, 2, R"(
time.sleep(0.3)
world.all_reduce()
time.sleep(float(os.environ["WAIT"]))
print("stopping", file=sys.stderr, flush=True)
os.kill(os.getpid(), signal.SIGSTOP)
try: world.wait()
finally: time.sleep(0.3)
)");
  for (const auto& rank : ranks) rank->await("stopping");
  pause_for(Seconds(5.5));
  for (const int signal : {SIGTERM, SIGCONT}) ranks[0]->send(signal);
  ranks[0]->wait();
  if (!outlives_its_peer) ranks[1]->send(SIGTERM);
  ranks[1]->send(SIGCONT);
  ranks[1]->wait();
  CHECK(job.report().cause == (had_hung ? "transport-stall" : "killed"));
}

TEST_CASE(
    "the rank that the others wait for is named with its line, and an even job names nobody") {
  const auto start = [](Job& job, const std::string& late) {
    return start_training(job, 2, R"(
def collect_garbage(): time.sleep(0.23)
for step in range(12):
    if )" + late + R"(: collect_garbage()
    world.all_reduce(), world.wait()
)");
  };
  Job uneven;
  Job even;
  const Ranks uneven_ranks = start(uneven, "rank == 1");
  wait_for_all(start(even, "True"));
  wait_for_all(uneven_ranks);
  const Report report = uneven.report();
  CHECK(report.cause == "healthy");
  CHECK_CONTAINS(report.json, "\"lost_seconds\"");
  const Path page = uneven.folder / "page.html";
  CHECK(uneven.tool({"report", uneven.dump_folder, "--html", page}).ending == "exit 0");
  for (const std::string& output :
       {report.text, read_file(page), uneven.tool({"watch", "--once", uneven.dump_folder}).out}) {
    CHECK_CONTAINS(output, "rank 1 is late");
    CHECK_CONTAINS(output, "in collect_garbage");
  }
  CHECK_CONTAINS(even.report().json, "\"stragglers\": []");
}
