// Writes how a signal ended the process. The work runs on a helper, so that the dying thread can
// give up on it: cuguard's share of a death stays under ten seconds. Signal-safe.
#pragma once

#include <csignal>

#include "arch/arch.h"
#include "cuguard/format.h"

namespace cuguard::crash {

struct Delivery {
  siginfo_t info;
  arch::Registers registers;
  bool handled;  ///< The program has a handler of its own for it.
};

/// The process must end after this, since its other threads are left stopped. A second thread that
/// comes here waits for the first to end the process.
void record_death(const Delivery& delivery, format::Ending ending, int value);

/// The same for a signal that `thread` should have taken, and could not.
void record_termination_of(uint32_t thread, const siginfo_t& info);

/// Notes a request to stop that the program is about to handle, and may well survive.
void record_handled_termination(const Delivery& delivery);

/// Lets a death that another thread is recording come first. True when this thread has recorded
/// one.
bool yield_to_death();

}  // namespace cuguard::crash
