#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "process/harness/harness.h"

namespace {

constexpr const char* kFails = "gpu.matmul(); open('ran', 'w'); os._exit(7)";

/// `setup` is a line of shell that ends in `exec "$@"`, perhaps with redirections.
Command after_setup(const std::string& setup, Command command, bool under_run = true) {
  if (under_run) command.insert(command.begin(), {built("cuguard"), "run", "--"});
  command.insert(command.begin(), {"sh", "-c", setup, "sh"});
  return command;
}

/// The first line of every script needs a stdout.
Command python_without_stdout(Job& job, const std::string& source) {
  Command command = job.python(source);
  const Path script = job.folder / command.back();
  write_file(script,
             "import io, sys; sys.stdout = io.TextIOWrapper(io.BytesIO())\n" + read_file(script));
  return command;
}

std::string saved_report(const Job& job) {
  for (const auto& entry : std::filesystem::directory_iterator(job.dump_folder)) {
    if (entry.path().extension() == ".txt") return read_file(entry);
  }
  return "";
}

}  // namespace

TEST_CASE("run starts the job, keeps its status and saves the report whatever stderr is") {
  const std::string setup =
      GENERATE(R"(exec "$@" 2>/dev/full)", R"(exec "$@" 2>&-)", R"(exec "$@" <&- >&- 2>&-)",
               R"(exec "$@" 2</dev/null)", R"(mkfifo $$; exec 3<>$$ 2>$$ 3<&-; exec "$@")",
               R"(exec "$@" 2>unread)");
  INFO(setup);
  Job job;
  const Path unread = job.folder / "unread";
  REQUIRE(mkfifo(unread.c_str(), 0600) == 0);
  const int pipe = open(unread.c_str(), O_RDWR | O_NONBLOCK | O_CLOEXEC);
  const std::string page(4096, 'x');
  while (write(pipe, page.data(), page.size()) > 0) {
  }
  // The misspelt name makes run write before the job starts. The shim is kept from doing so.
  job.set("CUGUARD_RESREVE", "1G").set("CUGUARD_LOG_FILE", "log");
  CHECK(job.run_without_shim(after_setup(setup, python_without_stdout(job, kFails))).ending ==
        "exit 7");
  CHECK(exists(job.folder / "ran"));
  CHECK_THAT(saved_report(job), StartsWith("cuguard: the command exited with status 7"));
  CHECK(job.run_without_shim(after_setup(setup, {"no-such-program"})).ending == "exit 127");
  close(pipe);
}

TEST_CASE(
    "A job under run inherits the descriptors, signal settings and limits that it would have") {
  const std::string setup =
      GENERATE(R"(exec "$@")", R"(exec "$@" <&- >&- 2>&-)", R"(exec "$@" >&- 5</dev/null)",
               R"(trap '' PIPE CHLD; ulimit -s 256; exec "$@" 2>/dev/full)");
  INFO(setup);
  Job job;
  job.set("CUGUARD_RESREVE", "1G").set("CUGUARD_LOG", "off");
  const Command look = python_without_stdout(job, R"(
      import resource
      seen = [[fd for fd in range(64) if os.path.lexists(f"/proc/self/fd/{fd}")]]
      seen += [line for line in open("/proc/self/status") if line.startswith("SigBlk")]
      seen += [signal.getsignal(signal.SIGCHLD), resource.getrlimit(resource.RLIMIT_STACK)]
      seen += [resource.getrlimit(resource.RLIMIT_CORE)]
      with open("seen", "a") as file:
          print(seen, file=file)
  )");
  CHECK(job.run_without_shim(after_setup(setup, look, false)).ending == "exit 0");
  const std::string alone = read_file(job.folder / "seen");
  CHECK(job.run_without_shim(after_setup(setup, look)).ending == "exit 0");
  CHECK(read_file(job.folder / "seen") == alone + alone);
}

TEST_CASE("run and report work under a small stack limit") {
  SKIP_UNLESS(!is_sanitized(), "a sanitizer's frames are larger");
  Job job;
  const std::string setup = R"(ulimit -s 128; exec "$@")";
  const Outcome outcome =
      job.run_without_shim(after_setup(setup, job.python("gpu.matmul(); gpu.Tensor(20 << 30)")));
  CHECK(outcome.ending == "exit 1");
  CHECK_CONTAINS(outcome.err, "this report is saved");
  const Command report = {built("cuguard"), "report", job.dump_folder};
  CHECK_CONTAINS(job.run_without_shim(after_setup(setup, report, false)).out, "job.py");
}

TEST_CASE("run starts the job when it has no descriptor to spare") {
  SKIP_UNLESS(!is_sanitized(), "a sanitizer needs descriptors of its own");
  const Outcome outcome =
      Job().run_without_shim(after_setup(R"(ulimit -n 4; exec "$@")", {"sh", "-c", "exit 7"}));
  CHECK(outcome.ending == "exit 7");
}

TEST_CASE("run keeps the job's status when its report is killed") {
  Job job;
  // The report waits a while for a rank that still runs, and the job's last act is to start one.
  job.set("RANK", "0").set("WORLD_SIZE", "2");
  const auto run = job.start_without_shim(after_setup(R"(exec "$@")", job.python(R"(
      import subprocess
      peer = "import stand_in, time; stand_in.matmul(); print(flush=True); time.sleep(60);"
      subprocess.Popen([sys.executable, "-c", peer], stdout=subprocess.PIPE).stdout.readline()
      os._exit(7)
  )")));
  const std::string pid = std::to_string(run->pid());
  const Path children = "/proc/" + pid + "/task/" + pid + "/children";
  SKIP_UNLESS(exists(children), "this kernel does not list a process's children");
  REQUIRE(eventually([&] {
    return exists(job.dump_folder) &&
           std::ranges::any_of(std::filesystem::directory_iterator(job.dump_folder),
                               [](const auto& file) { return file.path().extension() == ".lock"; });
  }));
  const std::vector<std::string> reporters = words_of(read_file(children));
  REQUIRE(reporters.size() == 1);
  kill(std::stoi(reporters[0]), SIGKILL);
  const Outcome outcome = run->wait();
  CHECK(outcome.ending == "exit 7");
  CHECK_CONTAINS(outcome.err, "no report: making it was ended by signal 9");
}
