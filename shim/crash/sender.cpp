#include "crash/sender.h"

#include <utility>

#include "base/lineage.h"
#include "crash/signal_kinds.h"
#include "cuguard/endings.h"
#include "record/journal.h"

namespace cuguard::crash {
namespace {

using namespace format;
using SlurmLines = Text<1024>;

/// Set with the record.
PER_PROCESS long first_parent = 0;

/// The first argument of timeout(1) that is neither an option nor an option's value.
Text<32> duration_of_timeout(uint64_t pid) {
  Text<32> duration;
  bool is_skipped = true;
  for_each_piece(proc_file(pid, "cmdline").c_str(), '\0', [&](std::string_view argument) {
    if (!is_skipped && !argument.starts_with('-')) duration << argument;
    is_skipped = argument == "-s" || argument == "-k" || argument == "--signal" ||
                 argument == "--kill-after";
    return duration.empty();
  });
  return duration;
}

/// A shell with a terminal, and with neither a script nor -c.
bool is_prompt(const ProcessStat& stat) {
  if (!stat.has_terminal || !is_shell(program_of(stat.pid).view())) return false;
  size_t operands = 0;
  bool is_first = true;
  for_each_piece(proc_file(stat.pid, "cmdline").c_str(), '\0', [&](std::string_view argument) {
    if (!std::exchange(is_first, false) && !argument.starts_with('-')) ++operands;
    return true;
  });
  return operands == 0;
}

/// slurmstepd writes "*** JOB 7 ON node CANCELLED AT ... ***" to the log before it sends a signal.
void find_slurm_lines(const char* path, std::string_view job, SlurmLines& lines) {
  struct stat status {};
  if (!lines.empty() || sys(SYS_newfstatat, AT_FDCWD, path, &status, 0) != 0 ||
      !S_ISREG(status.st_mode)) {
    return;
  }
  const File file(path, O_RDONLY | O_NONBLOCK);
  std::array<char, 8192> tail;
  const auto start = std::max<off_t>(status.st_size - static_cast<off_t>(tail.size()), 0);
  const long size = sys(SYS_pread64, file.descriptor(), tail.data(), tail.size(), start);
  for (std::string_view rest(tail.data(), static_cast<size_t>(std::max(size, 0L)));
       !rest.empty();) {
    std::string_view line = take_until(rest, '\n');
    line = after(line, line.find("*** "));
    std::string_view id = field(line, 2);
    if (take_until(id, '.') != job || field(line, 5) != "CANCELLED") continue;
    if (lines.room() <= line.size()) lines.cut();
    lines << Plain{line} << '\n';
  }
}

SlurmLines read_slurm_log() {
  SlurmLines lines;
  const std::string_view job = environment_value("SLURM_JOB_ID");
  if (job.empty()) return lines;
  find_slurm_lines(proc_file(0, "fd/2").c_str(), job, lines);
  for_each_ancestor([&](const ProcessStat& stat) {
    find_slurm_lines(proc_file(stat.pid, "fd/2").c_str(), job, lines);
    return lines.empty();
  });
  // A step's output is a pipe, so try the name that sbatch gives the log by default.
  if (const std::string_view folder = environment_value("SLURM_SUBMIT_DIR"); !folder.empty())
    find_slurm_lines((Path() << folder << "/slurm-" << job << ".out").c_str(), job, lines);
  return lines;
}

}  // namespace

void note_time_limits() {
  first_parent = sys(SYS_getppid);
  record::add_fact(fact::kSlurmStart, environment_value("SLURM_JOB_START_TIME"));
  record::add_fact(fact::kSlurmEnd, environment_value("SLURM_JOB_END_TIME"));
  if (!environment_value("KUBERNETES_SERVICE_HOST").empty())
    record::add_fact(fact::kScheduler, "kubernetes");
  for_each_ancestor([](const ProcessStat& stat) {
    if (stat.name.view() == "timeout") {
      record::add_fact((Text<32>() << fact::kTimeoutPrefix << stat.pid).view(),
                       duration_of_timeout(stat.pid).view());
    }
    return true;
  });
}

void note_sender(const siginfo_t& info, uint32_t incident) {
  if (!has_sender(info) || static_cast<uint32_t>(info.si_pid) == process.pid) return;
  const SenderNote note{
      .incident = incident,
      .is_at_prompt = info.si_pid > 0 && is_prompt(read_stat(static_cast<uint64_t>(info.si_pid))),
      .is_lost_parent = info.si_pid == first_parent && sys(SYS_getppid) != first_parent};
  const SlurmLines lines = read_slurm_log();
  if (note.is_at_prompt != 0 || note.is_lost_parent != 0 || !lines.empty())
    record::append(record::Journal::Events, note, {lines.view()});
}

}  // namespace cuguard::crash
