#include "crash/last_line.h"

#include "base/deadline.h"
#include "base/lineage.h"
#include "base/log.h"
#include "base/word_map.h"
#include "crash/summary.h"
#include "python/interpreter.h"
#include "record/record.h"
#include "record/storage.h"

namespace cuguard::crash {
namespace {

constexpr uint64_t kLongestTelling = kSecond;

/// A forked child starts afresh.
struct Launch {
  ProcessStat launcher;  ///< Set with the record. Its pid is 0 when there is none.
  bool is_under_run;     ///< For a launcher between them that does not pass its environment on.
  bool has_forked;
  Once settled;
  Path mark;  ///< For whoever won `settled`.
};

PER_PROCESS Launch launch{};

bool is_wanted() {
  return logs(LogLevel::Error) && !launch.is_under_run && environment_value("_CUGUARD_RUN").empty();
}

bool has_peers() {
  for (const char* name :
       {"WORLD_SIZE", "OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "SLURM_STEP_NUM_TASKS"}) {
    if (parse_number(environment_value(name)) > 1) return true;
  }
  return !environment_value("CUGUARD_RUN_ID").empty();
}

/// Equal in all the processes of a job.
uint64_t job_key() {
  if (!has_peers()) {
    const ProcessStat top = launch.launcher.pid != 0 ? launch.launcher : read_stat(0);
    return hash_bytes(host_name().view(), mix(top.pid, top.start_ticks));
  }
  uint64_t key = 0;
  for (const char* name : {"CUGUARD_RUN_ID", "SLURM_JOB_ID", "PBS_JOBID", "LSB_JOBID",
                           "PMIX_NAMESPACE", "TORCHELASTIC_RUN_ID", "MASTER_ADDR", "MASTER_PORT"}) {
    key = hash_bytes(environment_value(name), key + 1);
  }
  return key;
}

/// The file in which a worker leaves its launcher the path of the job's mark.
Path handover_path(const ProcessStat& launcher) {
  const Text<1024> folder = initial_variable(launcher.pid, "TMPDIR=");
  return Path() << (folder.view().starts_with('/') ? folder.view() : "/tmp") << "/cuguard-"
                << sys(SYS_geteuid) << "-for-" << launcher.pid << '-' << launcher.start_ticks;
}

bool hand_over(uint32_t sender) {
  if (launch.launcher.pid == 0) return false;
  const ProcessStat launcher = read_stat(launch.launcher.pid);
  if (launcher.has_ended || launcher.start_ticks != launch.launcher.start_ticks) return false;
  // What a stranger sends may end the launcher too, and one without a record dies unnoticed.
  bool is_from_the_job = sender == 0 || sender == process.pid;
  for_each_ancestor([&](const ProcessStat& stat) {
    is_from_the_job |= stat.pid == sender;
    return stat.pid != launcher.pid;
  });
  if (!is_from_the_job) return false;
  const File file(handover_path(launcher).c_str(), O_WRONLY | O_CREAT | O_EXCL, 0600);
  return file ? file.write_at(launch.mark.c_str(), launch.mark.size(), 0) == 0
              : file.error() == EEXIST;
}

bool take_over() {
  const Path path = handover_path(read_stat(0));
  const auto status = file_status(path.c_str());
  if (!status || !S_ISREG(status->st_mode) || status->st_uid != sys(SYS_geteuid)) return false;
  std::array<char, sizeof(Path)> buffer;
  const std::string_view mark = read_file(path.c_str(), buffer);
  sys(SYS_unlinkat, AT_FDCWD, path.c_str(), 0);
  if (!mark.starts_with('/')) return false;
  launch.mark.cut() << mark;
  return true;
}

/// A mark that is older than this process is of an earlier launch with the same variables.
bool is_first_to_tell(bool others_may_follow) {
  if (const auto status = file_status(launch.mark.c_str())) {
    const uint64_t age = read_clock(CLOCK_BOOTTIME) - read_stat(0).start_ticks * kStatTick;
    const uint64_t made = static_cast<uint64_t>(status->st_mtim.tv_sec) * kSecond +
                          static_cast<uint64_t>(status->st_mtim.tv_nsec);
    if (made > read_clock(CLOCK_REALTIME) - age) return false;
    // Of several that find it stale, only one renews it: the name of the lock is used once.
    const Path lock = Path() << launch.mark.view() << '-' << Hex{made};
    if (File(lock.c_str(), O_WRONLY | O_CREAT | O_EXCL, 0600).error() == EEXIST) return false;
    sys(SYS_utimensat, AT_FDCWD, launch.mark.c_str(), nullptr, AT_SYMLINK_NOFOLLOW);
    return true;
  }
  if (!others_may_follow) return true;
  const File made(launch.mark.c_str(), O_WRONLY | O_CREAT | O_EXCL, 0600);
  if (made) open_file_to_readers(made);
  return made.error() != EEXIST;
}

void tell(bool others_may_follow) {
  if (!is_first_to_tell(others_may_follow)) return;
  Message message;
  append_report_command(launch.mark.view(), message << "to see why the job failed, run: ");
  log_safely(LogLevel::Error, message.view());
}

}  // namespace

void find_launcher() {
  if (!is_wanted()) return;
  for_each_ancestor([](const ProcessStat& stat) {
    launch.is_under_run = stat.name.view() == "cuguard";
    return !launch.is_under_run;
  });
  const Text<256> own = program_of(0);
  // A shell, and whatever started it, may be a session that runs many jobs.
  for_each_ancestor([&own](const ProcessStat& stat) {
    const Text<256> program = program_of(stat.pid);
    if (is_shell(program.view()) || !is_preloaded(stat.pid)) return false;
    if (program.view().starts_with("python") || (process.forked && program.view() == own.view()))
      launch.launcher = stat;
    return true;
  });
}

void note_fork() { store(launch.has_forked, true); }

void print_last_line(uint32_t sender) {
  if (!is_wanted() || !launch.settled.first()) return;
  if (take_over()) return tell(true);
  const std::string_view dump = record::dump_path();
  if (!record::has_flag(format::kUsedCuda) || dump.empty() || record::dump_is_stranded()) return;
  launch.mark << std::string_view(dump.data(), dump.rfind('/')) << "/.told-"
              << Hex{job_key() | uint64_t{1} << 63U};
  // Ray ends healthy workers with status 1 too, and their driver may be on another host.
  if (!hand_over(sender) && environment_value("RAY_RAYLET_PID").empty())
    tell(has_peers() || launch.launcher.pid != 0);
}

void settle_for_workers(bool has_failed) {
  const bool may_have_workers = load(launch.has_forked) || !python::interpreter.version.empty();
  if (!may_have_workers || !is_wanted() || !launch.settled.first()) return;
  if (take_over() && has_failed)
    run_with_deadline([](void*) { tell(true); }, nullptr, kLongestTelling);
}

}  // namespace cuguard::crash
