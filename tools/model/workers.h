// Pools and Ray end their workers from outside, also when all went well.
#pragma once

#include "reader/process.h"

namespace cuguard::tool {

/// Whether it ended as its pool ends a worker that is no longer needed. A failure may precede that.
bool was_dismissed(const Process& process);

/// Whether the frame is in the code of a pool of processes.
bool runs_a_pool(const PythonFrame& frame);

}  // namespace cuguard::tool
