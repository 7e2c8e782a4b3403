#include "analysis/fates.h"

#include <algorithm>
#include <csignal>

#include "reader/parallel.h"

namespace cuguard::tool {
namespace {

using Role = Fate::Role;

/// The least that a wait has lasted when it is why the process was ended, why it gave up by itself,
/// or why it aborted the communicator. A busy job always has an operation that is a little old.
constexpr double kBeforeAKill = 30;
constexpr double kBeforeGivingUp = 2;
constexpr double kBeforeAnAbort = 0.25;

bool lost_a_peer(const Diagnosis& diagnosis) {
  const Process& process = *diagnosis.process;
  if (diagnosis.cause() == Cause::ApplicationError) {
    return diagnosis.death.exception != nullptr && blames_a_peer(*diagnosis.death.exception);
  }
  if (diagnosis.cause() != Cause::Unknown) return false;
  const Call& call = diagnosis.failure()->note.call;
  const Library library = process.function(call.function).note.library;
  return library == Library::Nccl &&
         mentions(status_text(library, call.status), {"remote", "system", "internal"});
}

/// Whether this wait was a hang that the diagnosis, if there is one, only follows from.
bool is_hang(const Process& process, const Wait& wait, const std::optional<Diagnosis>& diagnosis) {
  const double limit = hang_limit(process);
  const double end = diagnosis ? diagnosis->death.onset : process.last_alive;
  if (wait.broken && *wait.broken <= end + 0.01)
    return *wait.broken - wait.since >= std::min(limit, kBeforeAnAbort);
  const double waited = end - wait.since;
  if (!diagnosis) return waited >= limit;
  const Death& death = diagnosis->death;
  if (lost_a_peer(*diagnosis)) return waited >= std::min(limit, kBeforeAnAbort);
  switch (diagnosis->cause()) {
    case Cause::Killed:
      return waited >= std::min(limit, kBeforeAKill);
    case Cause::NativeCrash:
      return death.crash->note.signal == SIGABRT && waited >= std::min(limit, kBeforeGivingUp);
    case Cause::ApplicationError: {
      const bool timed_out = death.exception == nullptr ||
                             mentions(exception_text(*death.exception), {"timeout", "timed out"});
      return waited >= std::min(limit, timed_out ? kBeforeGivingUp : limit);
    }
    default:
      return false;
  }
}

void judge(Fate& fate, const Process& process) {
  std::ranges::sort(fate.waits, {}, [](const Member* each) { return each->wait->calls[0].time; });
  fate.gave_up = fate.diagnosis ? fate.diagnosis->death.onset : process.last_alive;
  for (const Member* member : fate.waits) {
    fate.stuck = fate.stuck || is_hang(process, *member->wait, fate.diagnosis);
    fate.gave_up = std::min(fate.gave_up, member->wait->broken.value_or(fate.gave_up));
  }
  if (!fate.diagnosis) return;
  const Death& death = fate.diagnosis->death;
  const bool after_error = std::ranges::any_of(fate.waits, [&](const Member* member) {
    return member->wait->broken_by_error && *member->wait->broken < death.onset;
  });
  const bool passive = death.termination || after_error || lost_a_peer(*fate.diagnosis);
  fate.role = fate.stuck ? Role::Follower : (passive ? Role::Passive : Role::Own);
}

/// Jobs end their loader workers as a matter of course, and outlive the failures of other helpers.
bool job_went_on(const Run& run, const Process& helper, const Fate& fate) {
  const Process* parent = helper.parent;
  if (parent == nullptr) {
    const auto holder = std::ranges::find(run.processes, helper.rank, &Process::rank);
    parent = *holder;
  }
  const double then = helper.shared_time(helper.last_alive) - parent->shared_time(0);
  if (fate.diagnosis->cause() == Cause::Killed) {
    if (fate.diagnosis->death.termination) return true;
    if (!parent->died() && parent->has_flag(format::kUsedCuda)) return true;
  }
  // A trainer works through the batches that are ready before it notices that a worker is gone.
  constexpr double kTimeToNotice = 10;
  Record record(*parent);
  return worked_after(record, then + (parent->died() ? kTimeToNotice : 0));
}

}  // namespace

double heartbeat_gap(const Process& process) {
  return process.has_flag(format::kMirrored) ? seconds(format::kHeartbeatLimitNs) : 1;
}

double Fate::order() const {
  const Process& process = *diagnosis->process;
  const Death& death = diagnosis->death;
  const double onset = process.shared_time(death.onset);
  if (!death.failures.empty() || death.exception != nullptr || death.crash || death.termination)
    return onset;
  if (process.state == State::Vanished) return onset + heartbeat_gap(process);
  // Status 1 and no more is also how a parent, or a rank that lost its peer, leaves.
  return onset + (process.header.ending_value == 1 ? heartbeat_gap(process) + 0.5 : 0);
}

Fates find_fates(const Run& run, const std::vector<Group>& groups, Symbols& symbols) {
  Fates fates;
  for (const Process* process : run.processes) fates[process];
  for (const Group& group : groups) {
    for (const Member& member : group.members) {
      if (member.wait) fates[member.process].waits.push_back(&member);
    }
  }
  for_each_index(run.processes.size(), [&](size_t index) {
    const Process& process = *run.processes[index];
    Fate& fate = fates.at(&process);
    Record record(process);
    if (auto death = find_death(record))
      fate.diagnosis = diagnose(run, record, symbols, std::move(*death));
    judge(fate, process);
    if (fate.diagnosis && process.is_helper && job_went_on(run, process, fate))
      fate.role = Role::Survived;
  });
  // A parent that only passes on its child's status, or raises an error about it, is not the cause.
  for (const auto& [process, fate] : fates) {
    if (fate.role == Role::Sound || fate.role == Role::Survived || !fates.contains(process->parent))
      continue;
    Fate& parent = fates.at(process->parent);
    if (parent.role != Role::Own || parent.diagnosis->cause() != Cause::ApplicationError) continue;
    if (process->parent->shared_time(parent.diagnosis->death.onset) >
        process->shared_time(fate.diagnosis->death.onset)) {
      parent.role = Role::Passive;
    }
  }
  return fates;
}

}  // namespace cuguard::tool
