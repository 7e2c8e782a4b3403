// Streams as queues of work, and the rules that an open capture puts on other calls.
#pragma once

#include "sim/driver/context.h"

namespace sim {

/// Checks the context, then waits until its streams are empty.
CUresult wait_for_context();
/// For the calls that an open capture forbids: they fail, and they ruin the capture.
CUresult check_no_capture();
bool is_capturing(CUstream stream);
CUcontext context_of(CUstream stream);
/// Pools give back what lies above their threshold whenever the host synchronises.
void release_idle_pools(int device);

}  // namespace sim
