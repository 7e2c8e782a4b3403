// Communicators have one identity on all their ranks, and their operations are counted.
#include <set>

#include "process/harness/harness.h"
#include "process/harness/training.h"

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
  CHECK(job.report().cause == "healthy");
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
