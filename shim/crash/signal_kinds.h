// What a signal means for a process. Signal-safe.
#pragma once

#include <algorithm>
#include <array>
#include <csignal>

namespace cuguard::crash {

inline constexpr int kLastSignal = 64;

/// They are watched in every process, also behind a handler of the program's.
inline constexpr std::array kFatalSignals = {SIGSEGV, SIGBUS, SIGABRT, SIGFPE, SIGILL};

inline bool is_fatal(int signal) { return std::ranges::count(kFatalSignals, signal) > 0; }

/// The process's own code brought it about.
inline bool is_crash(int signal) {
  return is_fatal(signal) || signal == SIGTRAP || signal == SIGSYS;
}

/// It can be caught, and ends the process if it is not. The two after SIGSYS are glibc's own.
inline bool ends_by_default(int signal) {
  constexpr std::array kOthers = {SIGKILL, SIGCHLD, SIGCONT,  SIGSTOP,    SIGTSTP,   SIGTTIN,
                                  SIGTTOU, SIGURG,  SIGWINCH, SIGSYS + 1, SIGSYS + 2};
  return std::ranges::count(kOthers, signal) == 0;
}

/// People and schedulers ask a job to stop with these.
inline bool is_stop_request(int signal) {
  return signal == SIGTERM || signal == SIGINT || signal == SIGHUP;
}

/// They warn a job with these, which have other uses too.
inline bool is_warning(int signal) {
  return signal == SIGUSR1 || signal == SIGUSR2 || signal == SIGXCPU || signal == SIGQUIT;
}

/// Timers and the kernel put other things where the sender's pid would be.
inline bool has_sender(const siginfo_t& info) {
  return info.si_code == SI_USER || info.si_code == SI_QUEUE || info.si_code == SI_TKILL;
}

}  // namespace cuguard::crash
