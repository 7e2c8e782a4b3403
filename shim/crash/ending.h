// The endings that are no signal: exit, _exit and exec. Signal-safe, as the last two are.
#pragma once

#include "cuguard/format.h"

namespace cuguard::crash {

void set_ending(format::Ending ending, int value);

/// Notes the status and closes the dump; a clean exit shrinks it.
extern "C" void cuguard_record_exit(int status);

/// Marks the record for the scope of an exec, which returns only when it fails.
class Replacing {
 public:
  Replacing();
  Replacing(const Replacing&) = delete;
  Replacing& operator=(const Replacing&) = delete;
  ~Replacing();

 private:
  bool marked_;
};

}  // namespace cuguard::crash
