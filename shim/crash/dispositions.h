// What the program has asked for the signals that the shim watches. The kernel has the shim's
// handler for them, and the program sees its own. So a handler runs whenever it was installed, and
// the shim still learns when the default action comes next. Signal-safe.
#pragma once

#include <csignal>

#include "arch/arch.h"
#include "crash/signal_kinds.h"

namespace cuguard::crash {

/// Finds libc's sigaction, which is not signal-safe.
void find_real_sigaction();

/// Puts `handler` in front of the signal's present action.
void watch_signal(int signal, arch::SignalHandler handler);

bool is_watched(int signal);

/// sigaction, as the program sees it.
int program_sigaction(int signal, const struct sigaction* action, struct sigaction* before);

struct sigaction program_action(int signal);

/// Whether the kernel has the shim's handler where the program has the default action.
bool is_caught_for_default(int signal);

/// Gives the kernel the signal's default action.
void stop_watching(int signal);

inline bool has_handler(const struct sigaction& action) {
  return action.sa_handler != SIG_DFL && action.sa_handler != SIG_IGN;
}

}  // namespace cuguard::crash
