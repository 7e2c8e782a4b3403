// The signal handler: it runs the program's own first, and records a death only when one follows.
// Signal-safe, but for the functions that start watching.
#pragma once

#include <csignal>

namespace cuguard::crash {

void watch_fatal_signals();

/// Only once the process has a record: others die of SIGTERM and its kin unnoticed.
void watch_termination();

/// For `exit` and `_exit`: records the fatal signal whose handler is ending the process, if any.
void record_exit_from_handler(int status);

extern "C" void cuguard_on_signal(int signal, siginfo_t* info, void* context);

}  // namespace cuguard::crash
