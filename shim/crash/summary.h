// What an ending process prints. Signal-safe.
#pragma once

#include <csignal>

#include "stacks/stack_notes.h"

namespace cuguard::crash {

/// Prints nothing for a process that never used CUDA.
void print_crash_summary(const siginfo_t& info, const stacks::ThreadStack& stack);

/// Clusters wipe local folders, so the log may be all that is left of such a dump.
void print_essentials_if_stranded();

/// Says where the dump is. How to read it is left to the job's last line, unless it is stranded.
void append_dump_lines(Message& message);

/// The command that reads the folder of `path`, quoted for a shell.
void append_report_command(std::string_view path, Message& message);

}  // namespace cuguard::crash
