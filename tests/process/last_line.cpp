// A failed job that has only LD_PRELOAD ends with the command that explains it, once.
#include "process/harness/harness.h"

namespace {

const std::string kWorkers = R"(
import multiprocessing
def work(fails):
    gpu.matmul(), ready.wait()
    if fails: raise ValueError("bad")
    time.sleep(100)
context = multiprocessing.get_context("fork")
ready = context.Barrier(4)
workers = [context.Process(target=work, args=(index < 2,)) for index in range(3)]
for worker in workers: worker.start()
ready.wait(), workers[0].join(), workers[1].join(), workers[2].terminate(), workers[2].join()
)";

}  // namespace

TEST_CASE("a launcher that fails ends with the command, and one that goes on is silent") {
  Job failed;
  failed.unset("_CUGUARD_RUN");
  const Outcome outcome = failed.run(failed.python(kWorkers + "raise RuntimeError('workers')"));
  CHECK(count_of(outcome.err, "cuguard report") == 1);
  CHECK_THAT(outcome.err, EndsWith("cuguard report " + failed.dump_folder.string() + "\n"));

  Job healthy;
  healthy.unset("_CUGUARD_RUN");
  CHECK_LACKS(healthy.run(healthy.python(kWorkers)).err, "cuguard: ");
  for (const auto& file : std::filesystem::directory_iterator(healthy.local_folder))
    CHECK_LACKS(file.path().filename().string(), "-for-");
}

TEST_CASE("ranks without a launcher print the command once in each launch") {
  Job job;
  const Command command = job.unset("_CUGUARD_RUN").only_record().python(R"(
      world = gpu.Communicator("w")
      live = gpu.fill_card()
      gpu.fft(512)
  )");
  for (int launch = 0; launch < 2; ++launch) {
    std::string log;
    for (const auto& rank : job.start_ranks(command, 3)) log += rank->wait().err;
    CHECK(count_of(log, "cuguard report") == 1);
    pause_for(Seconds(0.05));
  }
}

TEST_CASE(
    "the command is left to cuguard run, and a shell can take it whatever the folder's name") {
  Job job;
  const Command command = job.unset("_CUGUARD_RUN").python("gpu.matmul()\nsys.exit(3)");
  Command under_run = {built("cuguard"), "run", "--"};
  under_run.insert(under_run.end(), command.begin(), command.end());
  CHECK_LACKS(job.run_without_shim(under_run).err, "to see why");

  const std::string log = job.set("CUGUARD_DIR", job.folder / "it's caf\xe9").run(command).err;
  CHECK_LACKS(log, "\xe9");
  const std::string printed = log.substr(log.find("cuguard report"));
  CHECK_CONTAINS(job.run_without_shim({"bash", "-c", built("").string() + "/" + printed}).out,
                 "exited 3");
}
