// Numbers a communicator's collectives, sends and receives, and marks each once NCCL has put it on
// its stream: at the call's return, at the end of the outermost group, or, for a non-blocking
// communicator, when the application learns that it is no longer in progress.
#pragma once

#include "ranks/communicators.h"

namespace cuguard::ranks {

inline constexpr int kInProgress = 7;  // ncclInProgress

/// Whether the process has a non-blocking communicator, as far as it has shown.
inline PER_PROCESS_HOT bool has_seen_in_progress = false;

struct Operation {
  format::FunctionKind kind;
  CUstream stream;
  int peer;
};

/// Fills in the call's sequence, operation and flags.
void begin_operation(Tracker& tracker, const Operation& operation, format::Call& call);

/// After a call on the communicator, its creation included, has returned `status`.
void after_call(Tracker& tracker, int status);

void begin_group();
void end_group(int status);

/// What the application learnt from ncclCommGetAsyncError, which it called when the tracker had
/// `unmarked`. True for an error that is news.
bool note_progress(Tracker& tracker, int async_status, uint32_t unmarked);

/// In a forked child.
void forget_group();

}  // namespace cuguard::ranks
