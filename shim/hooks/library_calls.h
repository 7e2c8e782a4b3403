// The recorded calls that change who holds memory: allocations, plans and handles.
#pragma once

#include "hooks/invocation.h"

namespace cuguard::hooks {

int record_library_call(Invocation& invocation);

/// Reads free memory after a rare call, and books what `meter` finds that the call took.
void settle_memory(const Invocation& invocation, const reserve::Meter& meter, format::Call& call);

}  // namespace cuguard::hooks
