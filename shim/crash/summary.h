// What an ending process prints. Signal-safe.
#pragma once

#include <csignal>

#include "stacks/stack_notes.h"

namespace cuguard::crash {

/// Prints nothing for a process that never used CUDA.
void print_crash_summary(const siginfo_t& info, const stacks::ThreadStack& stack);

/// Clusters wipe local folders, so the log may be all that is left of such a dump.
void print_essentials_if_stranded();

/// The lines that say where the dump is and how to read it.
void append_dump_lines(Message& message);

}  // namespace cuguard::crash
