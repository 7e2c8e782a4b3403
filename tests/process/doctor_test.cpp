#include <dlfcn.h>

#include "process/harness/harness.h"

namespace {

Outcome doctor(const Job& job, Command command = {}) {
  command.insert(command.begin(), {"doctor", "--"});
  return job.tool(command);
}

}  // namespace

TEST_CASE("doctor passes where cuguard works, and leaves nothing behind") {
  const Job job;
  const Outcome outcome = doctor(job);
  CHECK_QUIET_SUCCESS(outcome);
  CHECK_CONTAINS(outcome.out, "the shim loads");
  CHECK_CONTAINS(outcome.out, "it sees calls and their stacks");
  CHECK_CONTAINS(outcome.out, "dumps can be written in " + job.dump_folder.string());
  CHECK_FALSE(std::filesystem::exists(job.dump_folder));
}

TEST_CASE("doctor passes on a host without a driver, and says so") {
  SKIP_UNLESS(dlopen("libcuda.so.1", RTLD_LAZY) == nullptr, "this host has a driver");
  Job job;
  const Outcome outcome = doctor(job.unset("LD_LIBRARY_PATH"));
  CHECK_QUIET_SUCCESS(outcome);
  CHECK_CONTAINS(outcome.out, "there is no GPU driver here");
  CHECK_CONTAINS(outcome.out, "it sees calls");
}

TEST_CASE("doctor fails on a bad value and on a folder that cannot be made") {
  Job job;
  write_file(job.folder / "file", "");
  const Outcome outcome =
      doctor(job.set("CUGUARD_RESERVE", "512").set("CUGUARD_DIR", "file/dumps"));
  CHECK(outcome.ending == "exit 1");
  CHECK_CONTAINS(outcome.out, "FAILED  CUGUARD_RESERVE=512 has no unit");
  CHECK_CONTAINS(outcome.out, "FAILED  dumps cannot be written in");
  CHECK_CONTAINS(outcome.out, "Not a directory");
}

TEST_CASE("doctor lists a command's libraries, and those that it cannot see into") {
  Job job;
  const Outcome outcome = doctor(job, job.python(R"(
      gpu.fft(512)
      ctypes.CDLL(os.environ["CHILDREN"] + "/own_nccl.so")
  )"));
  CHECK(outcome.ending == "exit 0");
  CHECK_CONTAINS(outcome.out, "processes recorded: 1");
  CHECK_CONTAINS(outcome.out, "ok      cuFFT");
  CHECK_CONTAINS(outcome.out, "own_nccl.so: linked in, so calls from that file to it are not seen");
  CHECK_LACKS(outcome.out, "cuDNN");
}

TEST_CASE("doctor names a program that lost the preload") {
  SKIP_UNLESS(!is_sanitized(), "the libraries need their sanitizer preloaded");
  Job job;
  Command command = job.python("gpu.fft(512)");
  const std::string python = command[0];
  command.insert(command.begin(), {"env", "-u", "LD_PRELOAD"});
  const Outcome outcome = doctor(job, command);
  CHECK(outcome.ending == "exit 1");
  CHECK_CONTAINS(outcome.out, python + " loaded GPU libraries without the shim");
}
