#include "causes/live_hang.h"

#include <algorithm>

#include "model/windows.h"

namespace cuguard::tool {
namespace {

/// The shim's survey of a process that stands still is there so many seconds after the limit, and
/// this share of the limit.
constexpr double kSurveyLag = 3;
constexpr double kSurveyLagShare = 1.0 / 8;

bool is_living(const Process* process) { return process->state == State::Running; }

/// The longest wait of a living process.
std::optional<LiveHang> longest_live_wait(const Judgement& judgement) {
  std::optional<LiveHang> longest;
  const auto add = [&](const Process* process, double length) {
    const double overdue = length - hang_limit(*process);
    if (is_living(process) && overdue >= 0 && (!longest || overdue > longest->overdue))
      longest = {.length = length, .overdue = overdue};
  };
  const RunEvidence& evidence = judgement.verdict.evidence;
  if (const auto* kernel = std::get_if<KernelStall>(&evidence)) {
    add(kernel->processes[0], kernel->length);
  } else if (const auto* host = std::get_if<HostStall>(&evidence)) {
    add(host->wait.process, host->wait.length);
  } else if (const auto* barrier = std::get_if<HostCollective>(&evidence)) {
    add(barrier->waiter, barrier->waited);
  } else if (judgement.hang) {
    for (const auto& [process, outcome] : judgement.outcomes) {
      for (const Member* member : outcome.waits) {
        if (outcome.stuck && !member->wait->broken)
          add(process, process->last_alive - member->wait->since);
      }
    }
  }
  return longest;
}

Processes awaited_processes(const Judgement& judgement) {
  const RunEvidence& evidence = judgement.verdict.evidence;
  if (const auto* barrier = std::get_if<HostCollective>(&evidence)) return barrier->absent;
  return judgement.hang && !std::holds_alternative<KernelStall>(evidence) ? judgement.hang->absent()
                                                                          : Processes();
}

bool uses_its_gpu(Record& record) {
  const Process& process = record.process();
  const std::vector<Call> last = record.last_calls(1);
  uint64_t active = last.empty() ? 0 : last[0].time;
  for (const format::Stream& stream : process.streams)
    active = std::max(active, stream.progress_time);
  return process.last_alive - seconds(active) < hang_limit(process);
}

/// NCCL's own threads spin while they wait, so of the other threads only Python's count.
bool shows_work(const Standstill& seen) {
  const auto works = [](const Task& task) {
    return task.at_work || (task.note.blocker == Blocker::File && task.note.wakeups > 0);
  };
  const auto works_in_python = [&](const Task& task) {
    return task.has(format::kIsPython) && works(task);
  };
  return works(seen.feeder) || std::ranges::any_of(seen.threads, works_in_python) ||
         std::ranges::any_of(seen.children, works);
}

}  // namespace

bool is_overdue(const Process& process) {
  if (process.header.ending != format::Ending::None) return false;
  const double limit = hang_limit(process);
  for (const format::Communicator& each : process.communicators) {
    const bool waits = each.state == format::CommunicatorState::Creating ||
                       (each.state == format::CommunicatorState::Ready &&
                        each.operations != each.finished_operations);
    const double since = seconds(std::max(each.progress_time, each.made_time));
    if (waits && process.last_alive - since >= limit) return true;
  }
  for (const format::Stream& stream : process.streams) {
    if (stream.launched > stream.finished && standstill(stream) >= limit) return true;
  }
  if (!process.note_kinds.contains(format::NoteKind::Standstill)) return false;
  if (has_proven_host_wait(process, process.last_alive)) return true;
  Symbols symbols;
  Record record(process);
  const auto seen = last_standstill(record, process.last_alive);
  return seen && seen->resumed > process.last_alive &&
         !host_collective(seen->feeder.stack, symbols).empty();
}

std::optional<LiveHang> find_live_hang(const Judgement& judgement) {
  const Conclusion& verdict = judgement.verdict;
  if (!is_failure(verdict.cause) || verdict.confidence != Confidence::Proven) return std::nullopt;
  std::optional<LiveHang> hang = longest_live_wait(judgement);
  const Processes awaited = awaited_processes(judgement);
  // One that is gone will not come, whatever the others do.
  if (!hang || !std::ranges::all_of(awaited, is_living)) return hang;
  for (const Process* process : awaited) {
    if (process->is_stopped) continue;
    Record record(*process);
    if (uses_its_gpu(record)) return std::nullopt;
    const auto seen = lasting_standstill(record, process->last_alive);
    if (!seen && hang->overdue < kSurveyLag + kSurveyLagShare * hang_limit(*process))
      return std::nullopt;
    if (!seen || shows_work(*seen)) {
      hang->at_work = process;
    } else {
      const double still = process->last_alive - seconds(seen->note.in_place);
      hang->overdue = std::min(hang->overdue, still - hang_limit(*process));
    }
  }
  return hang;
}

}  // namespace cuguard::tool
