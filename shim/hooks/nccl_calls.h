// NCCL's calls, as ranks/ needs to hear of them.
#pragma once

#include "hooks/invocation.h"

namespace cuguard::hooks {

int record_nccl_call(Invocation& invocation);

/// ncclCommGetAsyncError changes the communicator without a lock, so the shim never calls it. It
/// listens to the application's calls.
int watch_async_error(Invocation& invocation);

}  // namespace cuguard::hooks
