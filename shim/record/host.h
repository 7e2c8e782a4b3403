// The host's memory: the machine's, the cgroup's (v1 and v2) and the room in shared memory.
// Signal-safe.
#pragma once

namespace cuguard::record {

/// Renews Header::host.
void sample_host();

}  // namespace cuguard::record
