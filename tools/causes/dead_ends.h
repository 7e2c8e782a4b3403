// Waits whose other end will do nothing more: it has died, or nobody reads what it writes.
#pragma once

#include "causes/host_waits.h"

namespace cuguard::tool {

/// Each fills in `wait` and returns true, or leaves it as it was.
bool find_lost_producer(HostWait& wait);
bool find_full_pipe(HostWait& wait);

}  // namespace cuguard::tool
