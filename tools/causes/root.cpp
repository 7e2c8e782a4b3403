#include "causes/root.h"

#include <algorithm>

#include "knowledge/signs.h"
#include "model/activity.h"
#include "model/progress_limits.h"
#include "reader/parallel.h"

namespace cuguard::tool {
namespace {

/// Ranks that began to wait together run out of patience within this many seconds of each other.
constexpr double kTimeoutSpread = 1;

/// What nothing can free comes first. After that, one that gets somewhere explains those that sleep
/// or poll, since they may well be waiting for it.
int weight_of(const Progress& progress, bool is_blocked_by_itself) {
  if (progress.is(Standing::Blocked) && is_blocked_by_itself) return progress.is_certain ? 8 : 5;
  if (progress.is(Standing::Working)) return 7;
  if (progress.is(Standing::AwaitingInput)) return progress.basis == Basis::Idle ? 2 : 6;
  if (progress.is(Standing::Blocked)) return 4;
  return progress.is(Standing::Repeating) ? 3 : (progress.basis != Basis::None ? 1 : 0);
}

/// Null unless it ran out of patience in a wait for other ranks that NCCL does not see.
const Exception* timeout_among_peers(const Outcome& outcome) {
  if (!outcome.diagnosis || outcome.diagnosis->failure() != nullptr) return nullptr;
  const Exception* exception = outcome.diagnosis->death.exception;
  return exception != nullptr && shows("gave-up-waiting"_sign, *exception) &&
                 is_among_peers({.python = exception->traceback})
             ? exception
             : nullptr;
}

bool waits_among_peers(const Outcome& outcome) {
  return outcome.hangs_in_a_kernel() || timeout_among_peers(outcome) != nullptr;
}

Progress test_alone(const Run& run, const Process& process, const Outcome& outcome) {
  Record record(process);
  // One that outlived an error in its wait may have stood still ever since.
  const double until = outcome.diagnosis ? outcome.gave_up : process.last_alive;
  Progress progress = progress_of(record, run.processes, {.until = until});
  if (!waits_among_peers(outcome)) return progress;
  Task thread;
  double since = progress.waits_among_peers() ? progress.since : outcome.gave_up;
  if (outcome.hangs_in_a_kernel()) {
    const KernelWait& wait = *outcome.in_kernel;
    // Its host is at something else, so the operation was posted ahead.
    if (!outcome.diagnosis && progress.goes_on() && progress.basis != Basis::GpuWork)
      return progress;
    thread = {.stack = record.stack(wait.launch.native_stack, wait.launch.python_stack),
              .wait = WaitKind::Peers,
              .is_in_kernel = true,
              .collective = wait.kernel.name};
    since = wait.since;
  } else {
    thread.stack.python = timeout_among_peers(outcome)->traceback;
    set_among_peers(thread);
  }
  return {.process = &process,
          .basis = Basis::Asleep,
          .is_certain = true,
          .since = since,
          .until = outcome.gave_up,
          .thread = std::move(thread)};
}

Progress test_awaited(const Run& run, const Process& process, const Outcome& outcome,
                      const Hang& hang) {
  if (process.died() && run.running && !hang.gave_up)
    return {
        .process = &process, .state = Standing::Blocked, .basis = Basis::Gone, .is_certain = true};
  // What follows the first rank's giving up may be due to it.
  const double until = std::min(
      outcome.gave_up, hang.gave_up.value_or(kNever) - process.shared_time(0) + kTimeoutSpread);
  const double limit = hang_limit(process);
  Record record(process);
  return progress_of(
      record, run.processes,
      {.until = until,
       .is_awaited = true,
       .patience =
           std::min({limit, hang.waited, hang.gave_up ? progress_limits::kBeforeAKill : limit})});
}

/// Without a survey, its place is that of its last launch or its last stack.
Progress with_place(Progress progress) {
  Stack& stack = progress.thread.stack;
  if (!stack.python.empty() || !stack.native.empty()) return progress;
  Record record(*progress.process);
  if (progress.basis == Basis::GpuWork) {
    for (const format::Launch& launch : record.launches(1))
      stack = record.stack(0, launch.python_stack);
  }
  Symbols symbols;
  if (stack.python.empty()) stack = whereabouts(record, symbols).stack;
  return progress;
}

}  // namespace

Standings test_progress(const Run& run, const Outcomes& outcomes) {
  const auto stood_still = [&](const Process* each) {
    return waits_among_peers(outcomes.at(each)) ||
           each->note_kinds.contains(format::NoteKind::Standstill) ||
           each->note_kinds.contains(format::NoteKind::LongCall);
  };
  Standings standings;
  if (!run.running && std::ranges::none_of(run.processes, stood_still)) return standings;
  Processes tested;
  for (const Process* process : run.processes) {
    const Outcome& outcome = outcomes.at(process);
    if (process->ended_well() || outcome.stuck || outcome.role == Outcome::Role::Survived ||
        run.launchers.contains(process) || (process->is_helper && process->devices.empty()) ||
        (process->died() && (run.running || !outcome.diagnosis) && !waits_among_peers(outcome))) {
      continue;
    }
    tested.push_back(process);
    standings[process];
  }
  for_each_index(tested.size(), [&](size_t index) {
    standings.at(tested[index]) = test_alone(run, *tested[index], outcomes.at(tested[index]));
  });
  return standings;
}

std::optional<Progress> find_root(const Run& run, const Outcomes& outcomes,
                                  const Standings& standings, const std::optional<Hang>& hang) {
  if (!hang) {
    const Progress* root = nullptr;
    for (const Process* process : run.processes) {
      const auto found = standings.find(process);
      if (found != standings.end() &&
          (root == nullptr || weight_of(found->second, true) > weight_of(*root, true)))
        root = &found->second;
    }
    return root != nullptr ? std::optional(with_place(*root)) : std::nullopt;
  }
  const Processes absent = hang->absent();
  if (absent.empty()) return std::nullopt;
  std::vector<Progress> all(absent.size());
  for_each_index(absent.size(), [&](size_t index) {
    all[index] = test_awaited(run, *absent[index], outcomes.at(absent[index]), *hang);
  });
  const auto weight = [&](const Progress& each) {
    const auto alone = standings.find(each.process);
    return weight_of(each, each.basis == Basis::Gone || each.basis == Basis::Stopped ||
                               (alone != standings.end() && alone->second.is(Standing::Blocked)));
  };
  Progress root = *std::ranges::max_element(all, {}, weight);
  // One that only sleeps may be waiting for another, of which less is known.
  if (weight(root) == weight_of({.state = Standing::Blocked}, false))
    root.is_certain &=
        std::ranges::all_of(all, [](const auto& each) { return each.is(Standing::Blocked); });
  return with_place(std::move(root));
}

}  // namespace cuguard::tool
