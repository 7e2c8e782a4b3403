#include "crash/dispositions.h"

#include <optional>

#include "base/loader.h"
#include "base/process.h"
#include "base/sync.h"

namespace cuguard::crash {
namespace {

constexpr int kLastWatched = SIGTERM;
constexpr int kMostRereads = 100'000;

struct Watched {
  arch::SignalHandler handler;  ///< Null when the signal is not watched.
  struct sigaction asked;
};

constinit decltype(&sigaction) real_sigaction = nullptr;
constinit std::array<Watched, kLastWatched + 1> watched{};
PER_PROCESS Mutex changing;
/// Odd during a change. Handlers read without the lock: a JVM takes a great many faults.
PER_PROCESS uint32_t changes = 0;

Watched* find_watched(int signal) {
  if (signal < 1 || signal > kLastWatched) return nullptr;
  Watched& entry = watched[static_cast<size_t>(signal)];
  return load(entry.handler) != nullptr ? &entry : nullptr;
}

struct sigaction action_for_kernel(int signal, const Watched& entry, struct sigaction asked) {
  // The kernel drops a SIGTERM for process 1 without a handler, and so interrupts no system call.
  const bool is_dropped = signal == SIGTERM && process.pid == 1 && asked.sa_handler == SIG_DFL;
  if (asked.sa_handler == SIG_IGN || is_dropped) return asked;
  if (asked.sa_handler == SIG_DFL) {
    asked.sa_flags = SA_RESTART | SA_ONSTACK;
    std::memset(&asked.sa_mask, 0xff, sizeof asked.sa_mask);
    // The crash path may have to repair its own record.
    if (signal != SIGBUS) sigdelset(&asked.sa_mask, SIGBUS);
  }
  asked.sa_flags = (asked.sa_flags | SA_SIGINFO) & ~static_cast<int>(SA_RESETHAND);
  if (signal != SIGTERM) asked.sa_flags |= SA_ONSTACK;
  asked.sa_sigaction = entry.handler;
  return asked;
}

int change(int signal, Watched& entry, const struct sigaction& asked) {
  const struct sigaction for_kernel = action_for_kernel(signal, entry, asked);
  add(changes, 1);
  const int result = real_sigaction(signal, &for_kernel, nullptr);
  if (result == 0) entry.asked = asked;
  add(changes, 1);
  return result;
}

/// What the program would be told by the kernel, which a raw system call may have changed.
struct sigaction visible_action(int signal, const Watched& entry) {
  struct sigaction current {};
  real_sigaction(signal, nullptr, &current);
  return current.sa_sigaction == entry.handler ? entry.asked : current;
}

}  // namespace

void find_real_sigaction() { next_function(real_sigaction, "sigaction"); }

void watch_signal(int signal, arch::SignalHandler handler) {
  const BlockedSignals blocked;
  const Lock lock(changing, kSecond);
  Watched& entry = watched[static_cast<size_t>(signal)];
  if (entry.handler != nullptr) return;
  real_sigaction(signal, nullptr, &entry.asked);
  store(entry.handler, handler);
  change(signal, entry, entry.asked);
}

bool is_watched(int signal) { return find_watched(signal) != nullptr; }

int program_sigaction(int signal, const struct sigaction* action, struct sigaction* before) {
  Watched* entry = find_watched(signal);
  if (entry == nullptr) return real_sigaction(signal, action, before);
  const std::optional<struct sigaction> asked = action ? std::optional(*action) : std::nullopt;
  struct sigaction visible {};
  int result = 0;
  if (in_borrowed_process()) {
    visible = visible_action(signal, *entry);
    result = real_sigaction(signal, action, nullptr);
  } else {
    const BlockedSignals blocked;
    const Lock lock(changing, kSecond);
    visible = visible_action(signal, *entry);
    // A program that read the shim's handler with a raw system call may hand it back.
    if (asked) {
      result =
          change(signal, *entry, asked->sa_sigaction == entry->handler ? entry->asked : *asked);
    }
  }
  if (result == 0 && before != nullptr) *before = visible;
  return result;
}

__attribute__((no_sanitize("thread"))) struct sigaction program_action(int signal) {
  struct sigaction action {};
  for (int turn = 0; turn < kMostRereads; ++turn) {
    const uint32_t seen = load(changes);
    action = watched[static_cast<size_t>(signal)].asked;
    std::atomic_signal_fence(std::memory_order_acquire);
    if (seen % 2 == 0 && load(changes) == seen) break;
    sys(SYS_sched_yield);
  }
  return action;
}

void stop_watching(int signal) {
  const arch::KernelAction default_action{};
  sys(SYS_rt_sigaction, signal, &default_action, nullptr, sizeof default_action.mask);
}

}  // namespace cuguard::crash
