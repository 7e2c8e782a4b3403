// The thread that empties the caches. That cannot be cancelled, and may wait on the GIL, a lock or
// the GPU, so the starved caller only waits for it, and only for so long.
#pragma once

#include <optional>

#include "cuguard/notes.h"
#include "driver/context.h"
#include "rescue/frameworks.h"

namespace cuguard::rescue {

/// Empty when the caches were emptied, or else what stood in the way. One caller at a time.
std::optional<format::RescueOutcome> empty_caches(driver::Place place, uint64_t deadline,
                                                  Names& emptied);

/// What forbids emptying a cache now, since that waits for the GPU.
std::optional<format::RescueOutcome> gpu_obstacle();

bool is_helper_thread();

/// Before a capture begins, which a cache that is being emptied would break, and before Python
/// finalises. The wait is bounded.
void wait_for_helper();

}  // namespace cuguard::rescue
