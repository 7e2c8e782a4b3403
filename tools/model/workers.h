// Pools and Ray end their workers from outside, also when all went well.
#pragma once

#include "reader/process.h"

namespace cuguard::tool {

/// Whether it ended as its pool ends a worker that is no longer needed. A failure may precede that.
bool was_dismissed(const Process& process);

}  // namespace cuguard::tool
