// The shim's two beginnings. Loading it only reads the settings and takes the fatal signals. The
// first recorded call makes the record and the housekeeping thread.
#pragma once

#include "base/process.h"
#include "base/sync.h"

namespace cuguard::hooks {

inline constinit bool started = false;
inline PER_PROCESS_HOT bool record_is_ready = false;

inline bool is_started() { return load(started); }
inline bool is_recording() { return load(record_is_ready); }

/// Also from a hook, since other libraries' constructors can run before the shim's.
void start();

bool begin_recording();

/// False when there is no record to write to.
inline bool open_record() { return is_recording() || begin_recording(); }

/// After a cuInit.
void note_driver_start(int status);

bool is_forked_after_init();

}  // namespace cuguard::hooks
