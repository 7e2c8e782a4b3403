// Real process trees: pools and batch scripts.
#include "process/harness/harness.h"

TEST_CASE("runs: a pool's workers that are ended normally are one healthy run") {
  const std::string method = GENERATE("spawn", "fork");
  Job job;
  job.set("METHOD", method).set("SLURM_PROCID", "0").set("SLURM_STEP_ID", "0");
  const Outcome outcome = job.run(job.python(R"(
      import multiprocessing
      def load(ready): gpu.matmul(); ready.release(); time.sleep(60)
      def serve(ready, tasks): gpu.matmul(); ready.release(); tasks.get()
      if __name__ == "__main__":
          context = multiprocessing.get_context(os.environ["METHOD"])
          ready, tasks = context.Semaphore(0), context.SimpleQueue()
          with context.Pool(2, load, [ready]): ready.acquire(); ready.acquire()
          worker = context.Process(target=serve, args=(ready, tasks), daemon=True)
          worker.start(); ready.acquire()
          while not tasks._rlock._semlock._is_zero(): time.sleep(0.01)
  )"));
  CHECK(outcome.ending == "exit 0");
  const Report report = job.report();
  CHECK_CONTAINS(report.text, "3 workers were ended by their pool  [healthy]");
  CHECK_LACKS(report.text, "This is run");
  CHECK_LACKS(report.text, "rank 0");
}

TEST_CASE("runs: a worker that is ended in the middle of its work is not taken for a pool's") {
  Job job;
  job.run(job.python(R"(
      import multiprocessing
      context = multiprocessing.get_context("fork"); ready = context.Semaphore(0)
      def train(): gpu.matmul(); ready.release(); time.sleep(60)
      worker = context.Process(target=train); worker.start(); ready.acquire()
      worker.terminate(); worker.join(); sys.exit(1)
  )"));
  CHECK(job.report().cause == "killed");
}

TEST_CASE("runs: two jobs of a preloaded batch script are two runs, and neither is rank 0") {
  Job job;
  const Command python = job.set("SLURM_JOB_ID", "7").set("SLURM_PROCID", "0").python(R"(
      gpu.matmul(); open(sys.argv[1], "w").close()
      while not (os.path.exists("good") and os.path.exists("bad")): time.sleep(0.01)
      assert sys.argv[1] == "good"
  )");
  Command batch = {"sh", "-c", R"(printf '#!/bin/sh\n"$@" good & "$@" bad; wait' >sweep
                                  chmod +x sweep; exec ./sweep "$@")",
                   "-"};
  batch.insert(batch.end(), python.begin(), python.end());
  job.run(batch);
  const Report report = job.report();
  CHECK(report.cause == "application-error");
  CHECK(report.rank == kNoRank);
  CHECK_CONTAINS(report.text, "of 2 here");
  for (const Path& dump : job.dump_files()) CHECK_LACKS(dump.filename().string(), "rank");
}

TEST_CASE("runs: a launch that reuses an id is not explained by the earlier one's dump") {
  Job job;
  Command command = job.set("CUGUARD_RUN_ID", "pod").python("gpu.matmul(); raise KeyError");
  command.insert(command.begin(), {"run", "--"});
  CHECK_CONTAINS(job.tool(command).err, "[application-error]");
  const Outcome second = job.tool({"run", "false"});
  CHECK_LACKS(second.err, "[application-error]");
  CHECK_CONTAINS(second.err, "no process was recorded");
}
