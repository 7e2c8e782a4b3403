#include "crash/stuck_termination.h"

#include <utility>

#include "crash/death.h"
#include "crash/dispositions.h"
#include "stacks/stack_notes.h"

namespace cuguard::crash {
namespace {

/// The housekeeper's alone. A forked child starts afresh.
PER_PROCESS uint64_t were_pending = 0;

/// Whether the thread is open to the signal, in a sleep that no handler ends. One in sigwait looks
/// open too, but its sleep is of the other kind.
bool is_stuck(uint32_t thread, uint64_t bit) {
  bool is_asleep = false;
  bool is_open = false;
  for_each_piece(stacks::task_file(thread, "status").c_str(), '\n', [&](std::string_view line) {
    const std::string_view key = take_until(line, '\t');
    if (key == "State:") is_asleep = line.starts_with('D') || line.starts_with('I');
    if (key == "SigBlk:") is_open = (parse_number(line, bit, 16) & bit) == 0;
    return true;
  });
  return is_asleep && is_open;
}

void deliver_if_stuck(int signal) {
  const uint64_t bit = BlockedSignals::bit(signal);
  uint32_t stuck = 0;
  stacks::for_each_thread([&](uint32_t thread) {
    if (stuck == 0 && is_stuck(thread, bit)) stuck = thread;
  });
  siginfo_t info{};
  const timespec no_wait{};
  if (stuck == 0 || sys(SYS_rt_sigtimedwait, &bit, &info, &no_wait, sizeof bit) != signal) return;
  record_termination_of(stuck, info);
  stop_watching(signal);
  sys(SYS_rt_sigprocmask, SIG_UNBLOCK, &bit, nullptr, sizeof bit);
  sys(SYS_tgkill, process.pid, thread_id(), signal);
}

}  // namespace

void deliver_stuck_termination() {
  uint64_t pending = 0;
  sys(SYS_rt_sigpending, &pending, sizeof pending);
  const uint64_t waiting = std::exchange(were_pending, pending) & pending;
  for (int signal = 1; waiting != 0 && signal <= kLastSignal; ++signal) {
    if ((waiting & BlockedSignals::bit(signal)) != 0 && !is_crash(signal) &&
        is_caught_for_default(signal))
      deliver_if_stuck(signal);
  }
}

}  // namespace cuguard::crash
