// The names of Linux's signals.
#pragma once

#include <array>
#include <cstddef>

namespace cuguard {

/// It reads as `stem`, and then `number` unless that is negative.
struct SignalName {
  const char* stem;
  int number = -1;
};

constexpr SignalName name_of_signal(int signal) {
  constexpr std::array kNames = {
      "SIGHUP",  "SIGINT",    "SIGQUIT", "SIGILL",   "SIGTRAP", "SIGABRT", "SIGBUS",  "SIGFPE",
      "SIGKILL", "SIGUSR1",   "SIGSEGV", "SIGUSR2",  "SIGPIPE", "SIGALRM", "SIGTERM", "SIGSTKFLT",
      "SIGCHLD", "SIGCONT",   "SIGSTOP", "SIGTSTP",  "SIGTTIN", "SIGTTOU", "SIGURG",  "SIGXCPU",
      "SIGXFSZ", "SIGVTALRM", "SIGPROF", "SIGWINCH", "SIGIO",   "SIGPWR",  "SIGSYS"};
  constexpr int kFirstRealTime = 34;  // As glibc counts them.
  constexpr int kLastRealTime = 64;
  if (const size_t index = static_cast<size_t>(signal) - 1; index < kNames.size())
    return {kNames[index]};
  if (signal == kFirstRealTime) return {"SIGRTMIN"};
  if (signal > kFirstRealTime && signal <= kLastRealTime)
    return {"SIGRTMIN+", signal - kFirstRealTime};
  return {"signal ", signal};
}

}  // namespace cuguard
