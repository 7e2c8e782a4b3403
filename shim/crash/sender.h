// Gathers what may tell why a job is ended from outside. The tool weighs it.
#pragma once

#include <csignal>
#include <cstdint>

namespace cuguard::crash {

/// The limits that the job runs under. They are noted at the start, since SIGKILL leaves no time.
void note_time_limits();

/// It can wait on a file server. Signal-safe.
void note_sender(const siginfo_t& info, uint32_t incident);

}  // namespace cuguard::crash
