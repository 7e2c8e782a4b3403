// Stops the other threads of a process that is bound to die, to learn their registers. A signal
// makes a thread's system call fail, so this is never for a process that may live on. Signal-safe.
#pragma once

#include "stacks/stack_notes.h"

namespace cuguard::crash {

void stop_threads(uint32_t except);

/// Empty for a thread that did not answer.
std::optional<stacks::Start> stopped_at(uint32_t thread);

/// Counts the calling thread as stopped at `registers`, and sleeps.
void stay_stopped(const arch::Registers& registers, uint64_t duration);

}  // namespace cuguard::crash
