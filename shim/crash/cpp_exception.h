// The C++ exception that is active in a thread that aborts, as std::terminate leaves it.
#pragma once

namespace cuguard::crash {

/// Looks for the job's C++ runtime, unless it has been found. Not signal-safe.
void find_cpp_runtime();

/// On a helper that shares the aborting thread's storage; `thread` points to that thread's id. It
/// calls the exception's what(), which may hang, so it needs a deadline.
void write_cpp_exception(void* thread);

}  // namespace cuguard::crash
