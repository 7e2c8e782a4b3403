// Who can read a job's files, how `cuguard run` finds them, and what a crash loop leaves.
#include <sys/inotify.h>
#include <sys/stat.h>
#include <unistd.h>

#include "process/harness/harness.h"
#include "process/harness/training.h"

namespace fs = std::filesystem;

namespace {

constexpr const char* kAsksTooMuch = "gpu.matmul()\ngpu.Tensor(20 * GIB)";
constexpr const char* kAsksTooMuchCause = "[application-out-of-memory";

Outcome run_with_tool(const Job& job, Command command) {
  command.insert(command.begin(), {"run", "--"});
  return job.tool(command);
}

unsigned permissions_of(const Path& path) {
  return static_cast<unsigned>(fs::status(path).permissions());
}

/// Oldest first: 'W' for a whole dump, 's' for a shrunk one.
std::string sizes_in_turn(const Job& job, const std::string& prefix = "", const Path& folder = {}) {
  std::map<uint64_t, char> by_start;
  for (const Path& file : job.dump_files(folder)) {
    if (!file.filename().string().starts_with(prefix)) continue;
    const Dump dump(file);
    by_start[dump.header.start_unix_ns] = dump.bytes.size() < kMiB / 2 ? 's' : 'W';
  }
  std::string letters;
  for (const auto& [start, letter] : by_start) letters += letter;
  return letters;
}

void make_old(const Path& file) {
  fs::last_write_time(file, fs::file_time_type::clock::now() - std::chrono::minutes(2));
}

}  // namespace

TEST_CASE("CUGUARD_READERS gives files and new folders their modes, whatever the umask") {
  const auto [for_group, mask] =
      GENERATE(table<bool, mode_t>({{true, 0}, {true, 077}, {false, 0}}));
  Job job;
  job.set("CUGUARD_READERS", for_group ? "Group" : "").set("CUGUARD_DIR", job.dump_folder / "a/b");
  job.set("CUGUARD_LOG", "info").set("CUGUARD_LOG_FILE", job.dump_folder / "logs/log");
  const mode_t before = umask(mask);
  const unsigned existing = permissions_of(job.folder);
  run_with_tool(job, job.python(kAsksTooMuch));
  job.run(job.python("gpu.matmul()"));
  CHECK(job.tool({"report", "--html", job.dump_folder / "page.html"}).ending == "exit 0");
  umask(before);
  size_t files = 0;
  for (const auto& entry : fs::recursive_directory_iterator(job.dump_folder)) {
    CAPTURE(entry.path());
    files += entry.is_directory() ? 0 : 1;
    if (!entry.is_directory()) CHECK(permissions_of(entry) == (for_group ? 0640 : 0600));
    if (entry.is_directory() && for_group) CHECK((permissions_of(entry) & 0757U) == 0750);
  }
  CHECK(files >= 5);
  CHECK(permissions_of(job.folder) == existing);
}

TEST_CASE("run refuses other readers than owner and group") {
  const Outcome outcome = Job().tool({"run", "--readers", "all", "--", "echo", "started"});
  CHECK(outcome.ending == "exit 2");
  CHECK(outcome.out.empty());
  CHECK_CONTAINS(outcome.err, "is neither owner nor group");
}

TEST_CASE("a living job's dump is made again when something else takes its name") {
  const std::string swap = GENERATE("cp $f x; mv x $f", "mv $f x; cp x $f", "ln -f victim $f");
  Job job;
  write_file(job.folder / "victim", std::string(4 * kMiB, 'v'));
  job.set("SWAP", "f=$(ls dumps/*.cuguard); " + swap);
  const Outcome outcome = run_with_tool(
      job, job.python("gpu.matmul()\nos.system(os.environ['SWAP'])\ngpu.Tensor(20 * GIB)"));
  CHECK_CONTAINS(outcome.err, kAsksTooMuchCause);
  CHECK(job.dump().header.ending == Ending::Exited);
  CHECK(job.dump_files(job.local_folder).empty());
  CHECK(read_file(job.folder / "victim").find_first_not_of('v') == std::string::npos);
}

TEST_CASE("a network dump goes on when its file gets another inode") {
  SKIP_UNLESS(is_on_path("bindfs") && enter_mount_namespace(),
              "it needs bindfs, and the right to mount FUSE");
  Job job;
  const NetworkDisk disk(job.dump_folder, job.folder / "server");
  SKIP_UNLESS(disk.mounted, "it needs bindfs, and the right to mount FUSE");
  const Outcome outcome = job.run(job.python(R"(
      gpu.matmul()
      os.system("until grep -qs CUGUARD dumps/*; do sleep 0.05; done;"
                "f=$(ls dumps/*); cp $f dumps/x; mv dumps/x $f")
      gpu.Tensor(20 * GIB)
  )"));
  CHECK_LACKS(outcome.err, "cannot write");
  CHECK(job.report().cause == "application-out-of-memory");
}

TEST_CASE("run finds a dump that fell back, also beside others and into the job's own TMPDIR") {
  Job job;
  write_file(job.folder / "blocked", "a file is in the way");
  fs::create_directory(job.folder / "scratch");
  const std::string python = job.python(kAsksTooMuch)[0];
  const std::string own = GENERATE("", "TMPDIR=$PWD/scratch");
  const Outcome outcome = run_with_tool(
      job, {"sh", "-c",
            python + " -Sc 'import stand_in; stand_in.matmul()'; CUGUARD_DIR=blocked " + own + " " +
                python + " -S job.py"});
  CHECK_CONTAINS(outcome.err, kAsksTooMuchCause);
  for (const Path& file : job.dump_files(own.empty() ? job.local_folder : job.folder / "scratch"))
    fs::remove(Path("/tmp/cuguard-" + std::to_string(geteuid())) / file.filename());
}

TEST_CASE("run opens no dump of another run") {
  Job job;
  run_with_tool(job, job.python(kAsksTooMuch));
  const Path other = job.dump_files().at(0);
  const int watcher = inotify_init1(IN_NONBLOCK | IN_CLOEXEC);
  REQUIRE(inotify_add_watch(watcher, other.c_str(), IN_OPEN) >= 0);
  CHECK_CONTAINS(run_with_tool(job, job.python("gpu.matmul()\nos.abort()")).err, "[native-crash");
  CHECK_CONTAINS(run_with_tool(job, {"true"}).err, "no process was recorded");
  inotify_event event{};
  CHECK(read(watcher, &event, sizeof event) < 0);
  close(watcher);
}

TEST_CASE("a crash loop keeps the first and the last of each failure whole, and every verdict") {
  Job job;
  const Command command = job.python(R"(
      for _ in range(600): gpu.matmul()
      if os.environ["HOW"] == "m": gpu.Tensor(20 * GIB)
      if os.environ["HOW"] == "a": raise ValueError(os.getpid())
      if os.environ["HOW"] == "b": raise ValueError(os.getpid())
  )");
  for (const char how : std::string("mmamabam")) job.set("HOW", {how}).run(command);
  CHECK(sizes_in_turn(job) == "WsWssWWW");
  const Outcome second = job.tool({"report", "--run", "2"});
  CHECK_CONTAINS(second.out, kAsksTooMuchCause);
  CHECK_CONTAINS(second.out, job.line_of("gpu.Tensor(20"));
  CHECK_LACKS(second.out, "not proven");
}

TEST_CASE("a loop of SIGKILL is shrunk by the restarts, and living processes are left alone") {
  Job job;
  const Command command = job.python("gpu.matmul()\nprint('ready')\ntime.sleep(60)");
  std::vector<std::unique_ptr<Child>> living;
  for (int restart = 0; restart < 7; ++restart) {
    const auto& child = living.emplace_back(job.start(command));
    child->await("ready");
    if (restart >= 4) continue;
    child->send(SIGKILL);
    child->wait();
    for (const auto& entry : fs::directory_iterator(job.dump_folder)) {
      if (entry.path().extension() == ".part") make_old(entry);
    }
  }
  CHECK(eventually([&] { return sizes_in_turn(job) == "WssWWWW"; }));
}

TEST_CASE("the draft of a killed process does not keep a dump whole, and a new one is left alone") {
  const bool is_abandoned = GENERATE(true, false);
  Job job;
  const Command command = job.python("gpu.matmul()\nos._exit(1)");
  job.run(command);
  const Path draft = job.dump_of(job.run(command).pid).path.string() + ".part";
  write_file(draft, "half");
  if (is_abandoned) make_old(draft);
  for (int restart = 0; restart < 3; ++restart) job.run(command);
  CHECK(sizes_in_turn(job)[1] == (is_abandoned ? 's' : 'W'));
  CHECK(fs::exists(draft) != is_abandoned);
}

TEST_CASE("a loop of SIGKILL on a network folder does not fill the local one either") {
  SKIP_UNLESS(is_on_path("bindfs") && enter_mount_namespace(),
              "it needs bindfs, and the right to mount FUSE");
  Job job;
  const NetworkDisk disk(job.dump_folder, job.folder / "server");
  SKIP_UNLESS(disk.mounted, "it needs bindfs, and the right to mount FUSE");
  const Command command = job.python("gpu.matmul()\nprint('ready')\ntime.sleep(60)");
  for (int restart = 0; restart < 3; ++restart) job.start(command)->await("ready");
  const auto last = job.start(command);
  last->await("ready");
  CHECK(eventually([&] { return sizes_in_turn(job, "", job.local_folder) == "WsWW"; }));
}

TEST_CASE("the ranks of a crash loop's middle attempts are shrunk, and still show the mismatch") {
  Job job;
  for (int attempt = 0; attempt < 3; ++attempt) {
    fs::create_directory(job.folder / std::to_string(attempt));
    job.set("SIM_NCCL_DIR", job.folder / std::to_string(attempt));
    job.set("TORCHELASTIC_RESTART_COUNT", std::to_string(attempt));
    wait_for_all(start_training(job, 2, R"(
for step in range(400):
    world.all_reduce()
world.wait()
world.all_reduce(1024 + rank)
time.sleep(0.3)
os._exit(1)
)"));
  }
  CHECK(sizes_in_turn(job, "rank0") + sizes_in_turn(job, "rank1") == "WsWWsW");
  CHECK_CONTAINS(job.tool({"report", "--run", "2"}).out, "[collective-mismatch]");
}
