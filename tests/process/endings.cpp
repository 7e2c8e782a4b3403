// Exits, exceptions, and deaths from outside.
#include <unistd.h>

#include "process/harness/harness.h"

namespace {

constexpr const char* kTrainAndWait = R"(
gpu.fft(512)
def train():
    print("ready")
    time.sleep(100)  # waits
train()
)";

/// A cgroup's files, which a child then takes for its own. No limit is enforced.
struct PretendCgroup {
  const Path folder;
  const bool is_version_1;
  const std::string options;

  void show(uint64_t used, int oom_kills) const {
    const Path group = folder / "job";
    write_file(group / (is_version_1 ? "memory.limit_in_bytes" : "memory.max"), "8589934592\n");
    write_file(group / (is_version_1 ? "memory.usage_in_bytes" : "memory.current"),
               std::to_string(used) + "\n");
    // As the kernel does: the victim's cgroup counts the kill, and in version 2 those above it too.
    for (const std::string below : {".", "step", "other"}) {
      const bool counts = below == "other" || (below == "." && !is_version_1 && options.empty());
      const std::string kills = "oom_kill " + std::to_string(counts ? oom_kills : 0) + "\n";
      write_file(group / below / (is_version_1 ? "memory.oom_control" : "memory.events"),
                 is_version_1 ? "oom_kill_disable 0\nunder_oom 0\n" + kills
                              : "oom 9\n" + kills + "oom_group_kill 0\n");
    }
    write_file(group / "memory.stat", "inactive_file 0\ntotal_inactive_file 0\n");
  }

  [[nodiscard]] Command around(const Command& command) const {
    write_file(folder / "job/step/cgroup.procs", "");
    write_file(folder / "cgroup", is_version_1 ? "4:memory:/job/step\n0::/\n" : "0::/job/step\n");
    write_file(folder / "mountinfo", "30 25 0:26 / " + folder.string() + " rw - " +
                                         (is_version_1 ? "cgroup cgroup rw,memory\n"
                                                       : "cgroup2 cgroup2 rw" + options + "\n"));
    Command result = {
        "sh", "-c",
        R"(for name in cgroup mountinfo; do mount -n --bind "$0/$name" /proc/$$/$name || exit; done; exec "$@")",
        folder};
    result.insert(result.end(), command.begin(), command.end());
    return result;
  }
};

}  // namespace

TEST_CASE("the exit status is recorded, by every way out") {
  const std::string how = GENERATE("exit", "_exit", "_Exit", "quick_exit");
  Job job;
  const Outcome outcome = job.run(scenario({"die", how, "cuda"}));
  CHECK(outcome.ending == "exit 3");
  CHECK(outcome.err.empty());
  CHECK(job.dump().header.ending == Ending::Exited);
  CHECK(job.dump().header.ending_value == 3);
  CHECK(job.report().cause == "application-error");
}

TEST_CASE("a process that calls exec was not killed") {
  Job job;
  CHECK_QUIET_SUCCESS(job.run(scenario({"die", "exec", "cuda"})));
  CHECK(job.dump().header.ending == Ending::Replaced);
  CHECK(job.report().cause == "healthy");
}

TEST_CASE("a failed exec, or a subprocess, does not end the record") {
  Job job;
  const auto child = job.start(job.python(R"(
      import subprocess
      gpu.fft(512)
      subprocess.run(["true"])
      os.system("exit 4")
      for start in (lambda: os.execv("/absent", ["absent"]), lambda: subprocess.run(["/absent"])):
          try:
              start()
          except FileNotFoundError:
              pass
      gpu.matmul()
      print("ready")
      time.sleep(100)
  )"));
  child->await("ready");
  CHECK(job.dump().header.ending == Ending::None);
  CHECK(job.dump().calls("cublasSgemm_v2").size() == 1);
}

TEST_CASE("an uncaught Python exception is recorded with its type, text and line") {
  const auto [before, ending] = GENERATE(table<std::string, std::string>({
      {"pass", "exit 1"},
      {"sys.excepthook = lambda *error: print('custom hook')", "exit 1"},
      {"sys.excepthook = lambda *error: os._exit(7)", "exit 7"},
      {"import atexit; atexit.register(os.kill, os.getpid(), signal.SIGKILL)", "SIGKILL"},
  }));
  Job job;
  const Command command = job.python("gpu.fft(512)\n" + before + R"(
def load():
    raise KeyError("no such label")  # here
load()
)");
  const Outcome outcome = job.run(command);
  CHECK(outcome.ending == ending);
  const Outcome plain = job.run_without_shim(command);
  CHECK(outcome.out == plain.out);
  CHECK(outcome.err == plain.err);
  const Report report = job.report();
  CHECK(report.cause == "application-error");
  for (const char* part : {"KeyError", "no such label"}) CHECK_CONTAINS(report.text, part);
  CHECK_CONTAINS(report.text, job.line_of("# here"));
}

TEST_CASE("an exception that is caught, or sys.exit(0), is no error") {
  Job job;
  CHECK_QUIET_SUCCESS(job.run(job.python(R"(
      gpu.fft(512)
      try:
          raise KeyError("caught")
      except KeyError:
          sys.exit(0)
  )")));
  CHECK(job.dump().notes<ExceptionNote>(NoteKind::Exception).empty());
  CHECK(job.report().cause == "healthy");
}

TEST_CASE("an uncaught C++ exception is recorded with its type, text and stack") {
  Job job;
  const Outcome outcome = job.run(scenario({"die", "exception", "cuda"}));
  CHECK(outcome.ending == "SIGABRT");
  CHECK_CONTAINS(outcome.err, "terminate called");
  const Report report = job.report();
  CHECK(report.cause == "application-error");
  for (const char* part : {"std::out_of_range", "sample 12 is missing", "throw_from_step"}) {
    CHECK_CONTAINS(report.text, part);
  }
}

TEST_CASE("SIGTERM is recorded with its sender and the stacks") {
  Job job;
  const auto child = job.start(job.python(kTrainAndWait));
  child->await("ready");
  pause_for(Seconds(0.1));
  child->send(SIGTERM);
  CHECK(child->wait().ending == "SIGTERM");
  CHECK(job.dump().signal().sender_pid == static_cast<uint32_t>(getpid()));
  const Report report = job.report();
  CHECK(report.cause == "killed");
  for (const char* part : {"SIGTERM", "process-tests"}) CHECK_CONTAINS(report.text, part);
  CHECK_CONTAINS(report.text, job.line_of("# waits"));
}

TEST_CASE("a job that handles or ignores SIGTERM goes on undisturbed") {
  const std::string handler = GENERATE("lambda *_: print('checkpoint')", "signal.SIG_IGN");
  Job job;
  const Command command = job.python("signal.signal(signal.SIGTERM, " + handler + R"()
gpu.fft(512)
sleeper = threading.Thread(target=lambda: print("poll", ctypes.CDLL(None).poll(None, 0, 500)))
sleeper.start()
time.sleep(0.1)
os.kill(os.getpid(), signal.SIGTERM)
sleeper.join()
os.execvp("grep", ["grep", "SigIgn", "/proc/self/status"])
)");
  const Outcome outcome = job.run(command);
  CHECK(outcome.ending == "exit 0");
  CHECK_CONTAINS(outcome.out, "poll 0");
  CHECK(outcome.out == job.run_without_shim(command).out);
  CHECK(job.report().cause == "healthy");
}

TEST_CASE("an idle loader worker that gets SIGTERM leaves no file") {
  Job job;
  CHECK_QUIET_SUCCESS(job.run(job.python(R"(
      gpu.fft(512)
      worker = os.fork()
      if worker == 0:
          time.sleep(100)
      time.sleep(0.1)
      os.kill(worker, signal.SIGTERM)
      assert os.waitstatus_to_exitcode(os.wait()[1]) == -signal.SIGTERM
  )")));
  CHECK(job.dump_files().size() == 1);
}

TEST_CASE(
    "a running process is healthy, a stopped one is not dead, and after SIGKILL it is killed") {
  Job job;
  const auto child = job.start(job.python(kTrainAndWait));
  child->await("ready");
  CHECK(job.report().cause == "healthy");
  child->send(SIGSTOP);
  CHECK(job.report().cause != "killed");
  child->send(SIGKILL);
  CHECK(child->wait().ending == "SIGKILL");
  CHECK(job.dump().calls().back().name == "cufftXtExec");
  CHECK(job.report().cause == "killed");
}

TEST_CASE("an idle process renews its heartbeat, by which another host knows that it lives") {
  Job job;
  const auto child = job.start(job.python(kTrainAndWait));
  child->await("ready");
  const uint64_t first = job.dump().header.heartbeat_time;
  CHECK(eventually([&] { return job.dump().header.heartbeat_time > first; }, Seconds(5)));
  const Host host = job.dump().header.host;
  CHECK(host.resident_bytes > kMiB);
  CHECK(host.available_bytes < host.total_bytes);
  CHECK(host.shm_free_bytes <= std::filesystem::space("/dev/shm").capacity);
}

TEST_CASE("a record that stops at the cgroup's limit is host-memory-kill, and below it killed") {
  SKIP_UNLESS(enter_mount_namespace(), kNoMounts);
  const bool is_version_1 = GENERATE(true, false);
  const bool at_limit = GENERATE(true, false);
  Job job;
  const PretendCgroup cgroup{job.folder / "cgroups", is_version_1};
  SKIP_UNLESS(job.run_without_shim(cgroup.around({"true"})).ending == "exit 0",
              "files in /proc cannot be covered here");
  const uint64_t used = at_limit ? 8 * kGiB - 10 * kMiB : 2 * kGiB;
  cgroup.show(kGiB, 3);
  const auto child = job.start(cgroup.around(job.python(kTrainAndWait)));
  child->await("ready");
  cgroup.show(used, 3);
  REQUIRE(eventually([&] { return job.dump().header.host.cgroup_used_bytes == used; }));
  child->send(SIGKILL);
  CHECK(child->wait().ending == "SIGKILL");
  cgroup.show(kGiB, at_limit ? 4 : 3);

  const Host host = job.dump().header.host;
  CHECK(host.cgroup_limit_bytes == 8 * kGiB);
  CHECK(host.oom_kills_at_start == 3);
  CHECK(job.report().cause == (at_limit ? "host-memory-kill" : "killed"));
}

TEST_CASE("a kill that the kernel counts in a cgroup below the limit is seen") {
  SKIP_UNLESS(enter_mount_namespace(), kNoMounts);
  const auto [is_version_1, options] =
      GENERATE(table<bool, std::string>({{true, ""}, {false, ""}, {false, ",memory_localevents"}}));
  Job job;
  const PretendCgroup cgroup{job.folder / "cgroups", is_version_1, options};
  SKIP_UNLESS(job.run_without_shim(cgroup.around({"true"})).ending == "exit 0",
              "files in /proc cannot be covered here");
  cgroup.show(kGiB, 3);
  const auto child = job.start(cgroup.around(job.python(R"(
      gpu.matmul(), print("ready")
      while not os.path.exists("killed"): time.sleep(0.01)
      raise RuntimeError("DataLoader worker (pid 7) is killed by signal: Killed.")
  )")));
  child->await("ready");
  cgroup.show(kGiB, 4);
  write_file(job.folder / "killed", "");
  child->wait();
  CHECK(job.dump().header.host.oom_kills == 4);
  CHECK(job.report().cause == "host-memory-kill");
}
