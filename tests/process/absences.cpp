// Why a rank is absent: it is frozen or debugged, it skipped a step, or it left a save to another.
#include <sys/ptrace.h>
#include <sys/wait.h>

#include <fstream>

#include "process/harness/harness.h"
#include "process/harness/training.h"

namespace {

constexpr const char* kEndlessSteps = R"(
world.all_reduce()
print("entered")
world.wait()
)";

/// A cgroup of the test's own, of either version.
class Freezer {
 public:
  explicit Freezer(bool is_version_1) : is_version_1_(is_version_1) {
    const Path root = "/sys/fs/cgroup";
    const Path unified = exists(root / "unified") ? root / "unified" : root;
    folder_ =
        (is_version_1 ? root / "freezer" : unified) / ("cuguard-test-" + std::to_string(getpid()));
    std::error_code error;
    is_made_ = exists(folder_.parent_path() / "cgroup.procs") && create_directory(folder_, error);
  }
  Freezer(const Freezer&) = delete;
  Freezer& operator=(const Freezer&) = delete;
  ~Freezer() {
    if (is_made_) eventually([this] { return rmdir(folder_.c_str()) == 0; }, Seconds(5));
  }

  [[nodiscard]] bool take(pid_t pid) const {
    return is_made_ && (std::ofstream(folder_ / "cgroup.procs") << pid << std::flush).good();
  }
  void set_frozen(bool frozen) const {
    if (is_version_1_) {
      std::ofstream(folder_ / "freezer.state") << (frozen ? "FROZEN" : "THAWED");
    } else {
      std::ofstream(folder_ / "cgroup.freeze") << (frozen ? 1 : 0);
    }
  }

 private:
  bool is_version_1_;
  bool is_made_ = false;
  Path folder_;
};

/// Both ranks have entered an operation that never finishes, so only the stop tells them apart.
Ranks start_stalled(Job& job) {
  Ranks ranks = start_training(job.set("SIM_NCCL_STALL_AT", "21"), 2, kEndlessSteps);
  for (const auto& rank : ranks) rank->await("entered");
  return ranks;
}

std::pair<Report, std::string> look_for_absent_rank(const Job& job) {
  eventually([&] { return job.report().cause == "rank-absent"; }, Seconds(15));
  return {job.report(), job.tool({"watch", "--once", job.dump_folder}).out};
}

void check_stopped(const std::pair<Report, std::string>& seen) {
  CHECK(seen.first.cause == "rank-absent");
  CHECK(seen.first.rank == 1);
  CHECK_CONTAINS(seen.first.text, "stopped");
  CHECK_CONTAINS(seen.second, "stopped");
}

}  // namespace

TEST_CASE("a rank in a frozen cgroup is shown as stopped, and is the cause") {
  const Freezer freezer(GENERATE(false, true));
  Job job;
  const Ranks ranks = start_stalled(job);
  SKIP_UNLESS(freezer.take(ranks[1]->pid()), "this user may not make that kind of cgroup");
  freezer.set_frozen(true);
  const auto seen = look_for_absent_rank(job);
  freezer.set_frozen(false);
  check_stopped(seen);
}

TEST_CASE("a rank that a debugger holds is shown as stopped, and is the cause") {
  Job job;
  const Ranks ranks = start_stalled(job);
  std::vector<pid_t> threads;
  for (const auto& task :
       std::filesystem::directory_iterator("/proc/" + std::to_string(ranks[1]->pid()) + "/task")) {
    const pid_t thread = std::stoi(task.path().filename());
    if (ptrace(PTRACE_ATTACH, thread, nullptr, nullptr) != 0) continue;
    waitpid(thread, nullptr, __WALL);
    threads.push_back(thread);
  }
  SKIP_UNLESS(!threads.empty(), "this user may not trace a child");
  const auto seen = look_for_absent_rank(job);
  for (const pid_t thread : threads) ptrace(PTRACE_DETACH, thread, nullptr, nullptr);
  check_stopped(seen);
}
