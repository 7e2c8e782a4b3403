// Jobs of several real processes: the first cause is named, with its rank.
#include <set>

#include "process/harness/harness.h"

namespace {

using Ranks = std::vector<std::unique_ptr<Child>>;

constexpr const char* kTwentySteps = R"(
world = gpu.Communicator("world")
rank = world.rank
for step in range(20):
    world.all_reduce()
world.wait()
)";

/// Starts ranks that train for twenty steps and then run `rest`.
Ranks start_training(Job& job, int size, const std::string& rest) {
  job.set("CUGUARD_HANG_AFTER", "1s");
  return job.start_ranks(job.python(kTwentySteps + rest), size);
}

std::vector<Outcome> wait_for_all(const Ranks& ranks) {
  std::vector<Outcome> outcomes;
  for (const auto& rank : ranks) outcomes.push_back(rank->wait());
  return outcomes;
}

/// As a launcher does: when one rank has ended, the others get SIGTERM.
void end_after(const Ranks& ranks, size_t first) {
  ranks[first]->wait();
  for (size_t rank = 0; rank < ranks.size(); ++rank) {
    if (rank == first) continue;
    ranks[rank]->send(SIGTERM);
    ranks[rank]->wait();
  }
}

void check_verdict(const Report& report, const std::string& cause, int rank) {
  CHECK(report.cause == cause);
  CHECK(report.rank == rank);
}

}  // namespace

TEST_CASE("ranks share each communicator's identity through splits and shrinks") {
  Job job;
  const Ranks ranks = start_training(job, 4, R"(
def derive(name, *before, after=()):
    comm = c_void_p()
    call(name, world.comm, *before, byref(comm), None, *after)
    if comm:
        call("ncclAllReduce", None, None, c_size_t(8), 7, 0, comm, world.stream)
derive("ncclCommSplit", rank % 2, -rank)
derive("ncclCommSplit", rank % 2, rank)
derive("ncclCommSplit", 0 if rank < 2 else -1, rank)
if rank != 1:
    derive("ncclCommShrink", (c_int * 1)(1), 1, after=[0])
world.wait()
)");
  std::map<uint64_t, std::set<int>> members;
  std::map<uint64_t, int> sizes;
  for (const Outcome& outcome : wait_for_all(ranks)) {
    CHECK_QUIET_SUCCESS(outcome);
    const auto all = job.dump_of(outcome.pid).communicators();
    CHECK(all.at(0).collectives == 20);
    for (const Communicator& one : all) {
      members[one.id].insert(one.rank);
      sizes[one.id] = one.size;
      CHECK(one.finished_operations == one.operations);
      if (one.id != all[0].id) CHECK(one.parent == all[0].id);
    }
  }
  CHECK(members.size() == 1 + 2 + 2 + 1 + 1);
  for (const auto& [id, numbers] : members) CHECK(static_cast<int>(numbers.size()) == sizes[id]);
  check_verdict(job.report(), "healthy", kNoRank);
}

TEST_CASE("every collective, and each send and receive, has its number") {
  Job job;
  const auto outcomes = wait_for_all(start_training(job, 2, R"(
for name, extra in [("Reduce", (0, 1)), ("ReduceScatter", (0,)), ("Broadcast", (1,)), ("AllGather", ()),
                    ("AlltoAll", ()), ("Gather", (1,)), ("Scatter", (1,))]:
    call("nccl" + name, None, None, c_size_t(8), 7, *extra, world.comm, world.stream)
for step in range(3):
    call("ncclGroupStart")
    call("ncclGroupStart")
    call("ncclSend", None, c_size_t(8), 7, 1 - rank, world.comm, world.stream)
    call("ncclGroupEnd")
    call("ncclRecv", None, c_size_t(8), 7, 1 - rank, world.comm, world.stream)
    call("ncclGroupEnd")
world.wait()
world.destroy()
)"));
  CHECK_QUIET_SUCCESS(outcomes[0]);
  const Dump dump = job.dump_of(outcomes[0].pid);
  CHECK(dump.last_call("ncclScatter").sequence == 27);
  CHECK(dump.last_call("ncclScatter").values.at("root") == 1);
  CHECK(dump.last_call("ncclSend").sequence == 3);
  CHECK(dump.last_call("ncclRecv").sequence == 3);
  CHECK((dump.last_call("ncclRecv").flags & kGrouped) != 0);
  const Communicator world = dump.communicators().at(0);
  CHECK(world.state == CommunicatorState::Destroyed);
  CHECK(world.finished_operations == 33);
  CHECK(job.report().cause == "healthy");
}

TEST_CASE("a non-blocking communicator's operation is not taken for finished too early") {
  Job job;
  job.set("SIM_NCCL_STALL_AT", "3");
  const auto outcomes = wait_for_all(job.start_ranks(job.python(R"(
      comm, state, queries = c_void_p(), c_int(), 0
      def settle(status):
          global queries
          assert status == 7
          while status == 7:
              call("ncclCommGetAsyncError", comm, byref(state))
              status, queries = state.value, queries + 1
          assert status == 0
      config = (c_int * 6)(24, 0, -0x35014111, 22800, 0)
      settle(function("ncclCommInitRankConfig")(byref(comm), 2, gpu.UniqueId(b"w"), int(os.environ["RANK"]), config))
      for step in range(3):
          settle(function("ncclAllReduce")(None, None, c_size_t(8), 7, 0, comm, None))
      time.sleep(0.5)
      call("ncclCommAbort", comm)
      assert ctypes.CDLL("libnccl.so.2").sim_async_error_queries() == queries
  )"),
                                                     2));
  CHECK(outcomes[1].ending == "exit 0");
  const Communicator world = job.dump_of(outcomes[1].pid).communicators().at(0);
  CHECK(world.rank == 1);
  CHECK(world.state == CommunicatorState::Aborted);
  CHECK(world.operations == 3);
  CHECK(world.finished_operations == 2);
  CHECK(job.dump_of(outcomes[1].pid).header.failures == 0);
}

TEST_CASE("one process can be several ranks, on several devices") {
  Job job;
  job.set("SIM_DEVICES", "3");
  CHECK_QUIET_SUCCESS(job.run(job.python(R"(
      comms, streams = (c_void_p * 3)(), []
      call("ncclCommInitAll", comms, 3, None)
      for device in range(3):
          call("cudaSetDevice", device)
          streams.append(gpu.create("cudaStreamCreate"))
      for step in range(5):
          call("ncclGroupStart")
          for comm, stream in zip(comms, streams):
              call("ncclAllReduce", None, None, c_size_t(8), 7, 0, c_void_p(comm), stream)
          call("ncclGroupEnd")
      for stream in streams:
          call("cudaStreamSynchronize", stream)
      device = c_int()
      call("cudaGetDevice", byref(device))
      assert device.value == 2
  )")));
  const auto all = job.dump().communicators();
  REQUIRE(all.size() == 3);
  for (const Communicator& one : all) {
    CHECK(one.id == all[0].id);
    CHECK(one.device == one.rank);
    CHECK(one.finished_operations == 5);
  }
  CHECK(job.report().cause == "healthy");
}

TEST_CASE("watching collectives disturbs no capture, and captured ones are no hang") {
  Job job;
  const auto outcomes = wait_for_all(start_training(job, 2, R"(
graph, runnable, other = c_void_p(), c_void_p(), gpu.create("cudaStreamCreate")
call("sim_occupy", other, c_size_t(300))
call("ncclAllReduce", None, None, c_size_t(8), 7, 0, world.comm, other)
call("cudaStreamBeginCapture", world.stream, 0)
world.all_reduce()
time.sleep(0.6)
call("cudaStreamEndCapture", world.stream, byref(graph))
call("cudaGraphInstantiate", byref(runnable), graph, c_size_t(0))
call("cudaStreamSynchronize", other)
for step in range(15):
    call("cudaGraphLaunch", runnable, world.stream)
    time.sleep(0.1)
world.all_reduce()
world.wait()
)"));
  for (const Outcome& outcome : outcomes) CHECK_QUIET_SUCCESS(outcome);
  const Dump dump = job.dump_of(outcomes[0].pid);
  CHECK((dump.calls("ncclAllReduce").at(21).flags & kCaptured) != 0);
  CHECK(dump.header.graph_launches == 15);
  CHECK(job.report().cause == "healthy");
}

TEST_CASE("the rank that the others wait for is named, with its stack, while it runs and after") {
  Job job;
  const Ranks ranks = start_training(job, 3, R"(
def write_checkpoint():
    time.sleep(100)
if rank == 2:
    write_checkpoint()
world.broadcast()  # waits
while not os.path.exists("give-up"):
    time.sleep(0.01)
try:
    world.wait(timeout=0)
except RuntimeError:
    raise gpu.OutOfMemoryError("CUDA out of memory. Tried to allocate more than 1EB memory.") from None
)");
  for (const size_t rank : {0, 1}) ranks[rank]->await("ncclBcast");
  REQUIRE(
      eventually([&] { return !job.dump_of(ranks[2]->pid()).stacks(StackReason::Quiet).empty(); }));
  check_verdict(job.report(), "rank-absent", 2);
  CHECK(ranks[2]->errors().empty());
  CHECK(count_of(ranks[0]->errors(), "\n") == 1);
  CHECK_CONTAINS(ranks[0]->errors(), job.line_of("# waits"));

  write_file(job.folder / "give-up", "");
  end_after(ranks, 0);
  CHECK_FALSE(job.dump_of(ranks[0]->pid()).stacks(StackReason::Abort).empty());
  const Report report = job.report();
  check_verdict(report, "rank-absent", 2);
  for (const char* part : {"write_checkpoint", "ncclBcast #21", "ranks 0-1", "1EB"}) {
    CHECK_CONTAINS(report.text, part);
  }
}

TEST_CASE("a rank that finished and left the others behind is absent") {
  Job job;
  wait_for_all(start_training(job, 2, R"(
if rank == 0:
    world.all_reduce()
    world.wait(timeout=1.5)
world.destroy()
)"));
  check_verdict(job.report(), "rank-absent", 1);
}

TEST_CASE("a wait is followed across communicators to the rank at its root") {
  Job job;
  const Ranks ranks = start_training(job, 3, R"(
left = gpu.Communicator("left", rank, 2) if rank < 2 else None
right = gpu.Communicator("right", rank - 1, 2) if rank > 0 else None
if rank == 2:
    time.sleep(100)
for pair in filter(None, (right, left)):
    pair.all_reduce()
    pair.wait(timeout=2 if rank == 0 else 100)
)");
  end_after(ranks, 0);
  check_verdict(job.report(), "rank-absent", 2);
}

TEST_CASE("ranks that differ in operation or count are a collective-mismatch") {
  const std::string other = GENERATE("world.broadcast()", "world.all_reduce(7)");
  Job job;
  wait_for_all(start_training(job, 3, "if rank == 1:\n    " + other + R"(  # odd
else:
    world.all_reduce()  # usual
world.wait(timeout=0.5)
)"));
  const Report report = job.report();
  CHECK(report.cause == "collective-mismatch");
  CHECK_CONTAINS(report.text, job.line_of("# odd"));
  CHECK_CONTAINS(report.text, job.line_of("# usual"));
}

TEST_CASE("a collective that all entered and that never finished is a transport-stall") {
  Job job;
  job.set("SIM_NCCL_STALL_AT", "21");
  wait_for_all(start_training(job, 3, "world.all_reduce()\nworld.wait(timeout=1.5)"));
  check_verdict(job.report(), "transport-stall", kNoRank);
}

TEST_CASE("two ranks on one GPU are duplicate-gpu") {
  Job job;
  wait_for_all(job.start_ranks(
      job.python("os.environ['NCCL_HOSTID'] = 'same'\ngpu.Communicator('world')"), 2));
  const Report report = job.report();
  CHECK(report.cause == "duplicate-gpu");
  CHECK_CONTAINS(report.text, "0000:80:00.0");
}

TEST_CASE("one rank's own failure is the job's verdict, and the others' errors follow from it") {
  const auto [death, cause] = GENERATE(table<std::string, std::string>({
      {"os.kill(os.getpid(), signal.SIGKILL)", "killed"},
      {"ctypes.string_at(8)", "native-crash"},
      {"raise KeyError('label')", "application-error"},
      {"live = gpu.fill_card(); gpu.fft(512)", "library-out-of-memory"},
  }));
  Job job;
  const Ranks ranks = start_training(
      job.only_record(), 3, "if rank == 1:\n    " + death + "\nworld.all_reduce()\nworld.wait()");
  ranks[1]->wait();
  for (const size_t rank : {0, 2}) CHECK_CONTAINS(ranks[rank]->wait().err, "NCCL error 6");
  CHECK(job.dump_of(ranks[0]->pid()).communicators().at(0).async_error == 6);
  CHECK(count_of(job.dump_of(ranks[0]->pid()).bytes, "Connection closed by remote peer") > 0);
  const Report report = job.report();
  check_verdict(report, cause, 1);
  CHECK_CONTAINS(report.text, "ncclAllReduce #21");
}

TEST_CASE("a wait that ends is only a finding, and each waiting site is logged once") {
  Job job;
  const auto outcomes = wait_for_all(start_training(job, 2, R"(
for epoch in range(2):
    time.sleep(2.5 * rank)
    world.all_reduce()
    world.wait()
)"));
  CHECK(outcomes[0].ending == "exit 0");
  CHECK(count_of(outcomes[0].err, "ncclAllReduce") == 1);
  CHECK_QUIET_SUCCESS(outcomes[1]);
  CHECK(job.dump_of(outcomes[0].pid).notes<WaitNote>(NoteKind::Wait).back().ended != 0);
  const Report report = job.report();
  CHECK(report.cause == "healthy");
  CHECK_CONTAINS(report.text, "ncclAllReduce");
}

TEST_CASE("a rank that never joins the communicator is absent") {
  Job job;
  job.set("CUGUARD_HANG_AFTER", "1s");
  const Ranks ranks = job.start_ranks(job.python(R"(
      gpu.Tensor(MIB)
      time.sleep(100 * int(os.environ["RANK"]))
      gpu.Communicator("world")
  )"),
                                      2);
  ranks[0]->await("ncclCommInitRank");
  check_verdict(job.report(), "rank-absent", 1);
}

TEST_CASE("the report says which ranks left no dump") {
  Job job;
  const Ranks ranks =
      start_training(job, 3, "if rank != 2:\n    world.all_reduce()\n    world.wait()");
  ranks[2]->wait();
  ranks[0]->wait();
  ranks[1]->wait();
  std::filesystem::remove(job.dump_of(ranks[2]->pid()).path);
  const Report report = job.report();
  CHECK(report.rank == 2);
  CHECK_CONTAINS(report.text, "no dump");
}

TEST_CASE("a rank that holds memory on another rank's GPU is pointed out, with the call") {
  Job job;
  job.set("SIM_DEVICES", "2").set("SIM_CARD", job.folder / "card");
  const Ranks ranks = job.start_ranks(job.python(R"(
      rank = int(os.environ["RANK"])
      if rank == 1:
          stray = gpu.Tensor(9 * GIB)  # wrong device
      call("cudaSetDevice", rank)
      world = gpu.Communicator("world")
      world.all_reduce()
      world.wait()
      batch = gpu.Tensor(4 * GIB)
      time.sleep(100)
  )"),
                                      2);
  end_after(ranks, 0);
  const Report report = job.report();
  CHECK(report.cause == "other-process-memory");
  CHECK_CONTAINS(report.text, "rank 1");
  CHECK_CONTAINS(report.text, job.line_of("# wrong device"));
}
