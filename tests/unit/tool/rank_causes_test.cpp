// The causes across ranks, and the grouping of processes into runs.
#include "outcome.h"

using cuguard::format::CommunicatorState;
using cuguard::format::StackReason;

namespace {

void check_verdict(const Job& job, const std::string& cause, int rank) {
  const Verdict verdict = verdict_of(job);
  INFO(verdict.text);
  CHECK(verdict.cause == cause);
  CHECK(verdict.rank == rank);
}

DumpBuilder& time_out(DumpBuilder& process, const std::string& function = "ncclAllReduce",
                      uint64_t count = 1024) {
  return process.enqueue(1, function, count).pause(600).abort(1);
}

}  // namespace

TEST_CASE("rank-absent: an absurd allocation after the timeout is only a consequence") {
  Job job = ranks_at_work(2);
  time_out(job[1], "ncclBroadcast")
      .deny(gib(1 << 20))
      .raise("torch.OutOfMemoryError",
             "CUDA out of memory. Tried to allocate more than 1EB memory.")
      .exit(1);
  job[0]
      .at("/src/save.py", 22, "write_checkpoint")
      .pause(120)
      .save_stack(StackReason::Quiet)
      .pause(481)
      .sigterm("torchrun");
  check_verdict(job, "rank-absent", 0);
  for (const char* part : {"ncclBroadcast #21", "write_checkpoint", "1EB"})
    CHECK_SAYS(verdict_of(job).first_screen(), part);
}

TEST_CASE("rank-absent: ranks that share a state share a line, while the job still runs") {
  Job job = ranks_at_work(12);
  job[11]
      .at("/src/save.py", 22, "write_checkpoint")
      .pause(130)
      .save_stack(StackReason::Quiet)
      .still_running();
  for (int rank = 0; rank < 11; ++rank)
    job[rank].enqueue(1, "ncclAllReduce").pause(130).still_running();
  const Verdict verdict = verdict_of(job);
  CHECK_SAYS(verdict.text, "ranks 0-10 wait in ncclAllReduce #21 at trainer.py:88");
  CHECK_SAYS(verdict.text, "rank 11 is in write_checkpoint");
}

TEST_CASE("rank-absent: a rank that came only after the others had given up") {
  Job job = ranks_at_work(2);
  time_out(job[1]).exit(1);
  job[0].pause(700).enqueue(1, "ncclAllReduce").fail("ncclAllReduce", 6).exit(1);
  check_verdict(job, "rank-absent", 0);
}

TEST_CASE("rank-absent: a rank that finished, or never joined") {
  Job finished = ranks_at_work(2);
  finished[1].exit(0);
  finished[0].enqueue(1, "ncclAllReduce").fail("ncclAllReduce", 6).exit(1);
  check_verdict(finished, "rank-absent", 1);

  Job alone = {DumpBuilder().rank(0, 2).join(1, 0, 2).pause(200).still_running()};
  alone[0].communicator(1).state = CommunicatorState::Creating;
  alone[0].communicator(1).last_call.state = cuguard::format::CallState::Entered;
  check_verdict(alone, "rank-absent", 1);
}

TEST_CASE("rank-absent: a cycle across two communicators is not a stalled transport") {
  Job job = ranks_at_work(3);
  for (int rank = 0; rank < 3; ++rank) {
    job[rank]
        .join(2, rank, 3)
        .enqueue(rank == 2 ? 2 : 1, "ncclAllReduce")
        .enqueue(rank == 2 ? 1 : 2, "ncclAllReduce")
        .pause(200)
        .still_running();
  }
  check_verdict(job, "rank-absent", 2);
  CHECK_SAYS(verdict_of(job).text, "in a cycle, having issued operations in different orders");
}

TEST_CASE("rank-absent: a cycle says who left the turns of its earlier rounds") {
  const auto [turns, headline] = GENERATE(table<int, std::string>(
      {{2, "rank 1 made fewer calls than rank 0"}, {5, "rank 0 made more calls than rank 1"}}));
  Job job = ranks_at_work(2);
  for (int rank = 0; rank < 2; ++rank) {
    DumpBuilder& process = job[rank].join(2, rank, 2);
    for (const int count : {5, 5, 5, turns}) {
      process.at("/src/a.py", 9, "main").enqueue(2, "ncclAllReduce").finish(2);
      process.at("/src/a.py", 7, "main");
      for (int turn = 0; turn < count; ++turn) process.enqueue(1, "ncclAllReduce").finish(1);
    }
  }
  job[0].enqueue(1, "ncclAllReduce").pause(200).still_running();
  job[1].at("/src/a.py", 9, "main").enqueue(2, "ncclAllReduce").pause(200).still_running();
  const std::string text = verdict_of(job).first_screen();
  CHECK_SAYS(text, headline);
  CHECK_SAYS(text, "In the earlier rounds each made 5");
  CHECK_SAYS(text, "Their paths part in main: rank 0 at a.py:7, and rank 1 at line 9");
}

TEST_CASE("rank-absent: a cycle claims no order that the record lacks") {
  const auto [line, headline] = GENERATE(table<uint32_t, std::string>(
      {{7, "at the same line but on different communicators"}, {9, "each in another operation"}}));
  Job job = ranks_at_work(2);
  job[0].join(2, 0, 2).at("/src/a.py", 7, "main").enqueue(1, "ncclAllReduce");
  job[1].join(2, 1, 2).at("/src/a.py", line, "main").enqueue(2, "ncclAllReduce");
  for (DumpBuilder& process : job) process.pause(200).still_running();
  CHECK_SAYS(verdict_of(job).first_screen(), headline);
}

TEST_CASE("not rank-absent: a short wait, a wait that ended, or a time limit during a pause") {
  Job job = ranks_at_work(2);
  job[0].enqueue(1, "ncclAllReduce");
  Job brief = job;
  for (DumpBuilder& process : brief) process.pause(20).still_running();
  check_verdict(brief, "healthy", -1);

  Job ended = job;
  ended[0].pause(200).finish(1).note_wait(1, true).exit(0);
  ended[1].pause(200).enqueue(1, "ncclAllReduce").finish(1).exit(0);
  check_verdict(ended, "healthy", -1);
  CHECK(verdict_of(ended).findings == std::vector<std::string>{"rank-absent"});

  for (DumpBuilder& process : job) process.pause(5).sigterm("slurmstepd");
  check_verdict(job, "killed", -1);
}

TEST_CASE("not rank-absent: the rank was killed, or starved and hung") {
  Job job = ranks_at_work(2);
  Job at_once = job;
  at_once[0].enqueue(1, "ncclAllReduce").pause(0.1).sigterm("torchrun");
  check_verdict(at_once, "killed", 1);

  time_out(job[0]).exit(1);
  check_verdict(job, "killed", 1);
  job[1].fill(mib(2)).fail("cudnnCreate", 4000).pause(601).sigterm("torchrun");
  check_verdict(job, "library-out-of-memory", 1);
}

TEST_CASE("a rank that raises with a collective under way is the cause, not a waiter") {
  Job job = ranks_at_work(2);
  job[0].enqueue(1, "ncclAllReduce").raise("KeyError", "x").pause(2).abort(1).exit(1);
  job[1].pause(3).sigterm("torchrun");
  check_verdict(job, "application-error", 0);
}

TEST_CASE("collective-mismatch: both calls and both call sites") {
  const auto [function, count] =
      GENERATE(table<std::string, uint64_t>({{"ncclBroadcast", 1024}, {"ncclAllReduce", 7}}));
  Job job = ranks_at_work(3);
  time_out(job[0]).exit(1);
  time_out(job[1].at("/src/odd.py", 5, "sync"), function, count).exit(1);
  time_out(job[2]).exit(1);
  check_verdict(job, "collective-mismatch", 1);
  for (const char* part :
       {"ranks 0, 2 called ncclAllReduce(count=1024)", "odd.py:5", "trainer.py:88"})
    CHECK_SAYS(verdict_of(job).first_screen(), part);
}

TEST_CASE("collective-mismatch: a send and its receive differ in count") {
  Job job = ranks_at_work(2);
  job[0].enqueue(1, "ncclSend", 9, 1).finish(1);
  job[1].enqueue(1, "ncclRecv", 9, 0).finish(1);
  job[0].enqueue(1, "ncclSend", 8, 1).pause(200).still_running();
  job[1].enqueue(1, "ncclRecv", 9, 0).pause(200).still_running();
  check_verdict(job, "collective-mismatch", -1);
  CHECK_SAYS(verdict_of(job).text, "Rank 0 changed: from that line it had last called ncclSend");
  CHECK_SAYS(verdict_of(job).text, "send the shape ahead of every tensor");
}

TEST_CASE("not collective-mismatch: two names for one broadcast, which then stalls") {
  Job job = ranks_at_work(2);
  time_out(job[0], "ncclBcast").exit(1);
  time_out(job[1], "ncclBroadcast").exit(1);
  check_verdict(job, "transport-stall", -1);
}

TEST_CASE("transport-stall: the hosts and NCCL's settings") {
  Job job = ranks_at_work(2);
  job[1].fact("host", "node08");
  for (DumpBuilder& process : job)
    time_out(process.fact("env.NCCL_SOCKET_IFNAME", "docker0")).exit(1);
  check_verdict(job, "transport-stall", -1);
  for (const char* part : {"node07, node08", "NCCL_SOCKET_IFNAME=docker0"})
    CHECK_SAYS(verdict_of(job).first_screen(), part);
}

TEST_CASE("not transport-stall: a rank's dump is missing, or a rank died in the collective") {
  Job job = ranks_at_work(3);
  time_out(job[0]).exit(1);
  time_out(job[1]).exit(1);
  job[2].enqueue(1, "ncclAllReduce");
  check_verdict(job, "killed", 2);
  job.pop_back();
  check_verdict(job, "unknown", -1);
  CHECK_SAYS(verdict_of(job).text, "rank 2 left no dump");
}

TEST_CASE("duplicate-gpu: the ranks and the device; the same status on two cards is not") {
  Job job;
  for (int rank = 0; rank < 2; ++rank)
    job.push_back(
        DumpBuilder(100 + rank).rank(rank, 2).join(1, rank, 2).fail("ncclCommInitRank", 5).exit(1));
  CHECK(verdict_of(job).cause == "unknown");
  job[1].devices[0].uuid = job[0].devices[0].uuid;
  check_verdict(job, "duplicate-gpu", -1);
  CHECK_SAYS(verdict_of(job).text, "Ranks 0-1 use cuda:0 (PCI 0000:82:00.0)");
}

TEST_CASE("ranks are ordered by their collectives when a host's clock is an hour behind") {
  Job job = ranks_at_work(2);
  job[0].raise("KeyError", "first").exit(1);
  job[1].fact("host", "node08").starts_later(-3600).pause(30).crash(SIGSEGV);
  check_verdict(job, "application-error", 0);
}

TEST_CASE("spawned processes take their ranks from their communicator") {
  Job job = {DumpBuilder(100).join(1, 0, 2), DumpBuilder(101).join(1, 1, 2)};
  job[1].crash(SIGSEGV);
  job[0].pause(1).sigterm("python");
  check_verdict(job, "native-crash", 1);
}

TEST_CASE(
    "restarts are runs of their own; the newest that failed is explained, and recurrence told") {
  const bool counted = GENERATE(true, false);
  Job job;
  for (int attempt = 0; attempt < 3; ++attempt) {
    for (int rank = 0; rank < 2; ++rank) {
      DumpBuilder& process = job.emplace_back(100 + 10 * attempt + rank);
      process.rank(rank, 2).fact("job_id", "81234").starts_later(60 * attempt).pause(10);
      if (counted) process.fact("env.TORCHELASTIC_RESTART_COUNT", std::to_string(attempt));
      if (attempt == 2) {
        process.exit(0);
      } else if (rank == 1) {
        process.raise("KeyError", "attempt " + std::to_string(attempt)).exit(1);
      } else {
        process.pause(1).sigterm("torchrun");
      }
    }
  }
  const Verdict verdict = verdict_of(job);
  CHECK(verdict.runs ==
        std::vector<std::string>{"application-error", "application-error", "healthy"});
  for (const char* part :
       {"attempt 1", "recurs in 2 of them, at the same line", "the newest is healthy"})
    CHECK_SAYS(verdict.text, part);
}

TEST_CASE("jobs that only share a folder are separate runs, and one launch's steps are one") {
  Job job = {DumpBuilder(10).pause(5).exit(0), DumpBuilder(11).starts_later(6).pause(5).exit(0)};
  CHECK(verdict_of(job).runs.size() == 2);
  for (DumpBuilder& process : job) process.fact("env.CUGUARD_RUN_ID", "abc");
  CHECK(verdict_of(job).runs.size() == 1);
}

TEST_CASE("a remote error is not blamed on the rank that got it, when another left no dump") {
  Job job = ranks_at_work(3);
  job.pop_back();
  for (DumpBuilder& process : job)
    process.enqueue(1, "ncclAllReduce").fail("ncclAllReduce", 6).exit(1);
  check_verdict(job, "unknown", 2);
}

TEST_CASE("a job under a launcher that left a dump is not taken for its helper") {
  Job job = {DumpBuilder(10), DumpBuilder(11)};
  job[0].without_gpu().call("cuInit").pause(9).exit(1);
  job[1].child_of(job[0]).call("cufftXtExec").pause(8).sigterm("slurmstepd");
  check_verdict(job, "killed", -1);
}

TEST_CASE("a rank whose wait was broken is judged by what it has done since") {
  const bool works = GENERATE(false, true);
  Job job = ranks_at_work(2);
  job[0].enqueue(1, "ncclAllReduce", 4096).pause(200).still_running();
  job[1].enqueue(1, "ncclAllReduce", 1).pause(0.1).abort(1).pause(200);
  if (works) job[1].launch("step").drain();
  job[1].still_running();
  const Verdict verdict = verdict_of(job);
  CHECK(verdict.cause == "collective-mismatch");
  CHECK(verdict.is_blocked == !works);
}
