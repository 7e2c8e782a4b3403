// Spreads the reading of many dumps over a few threads.
#pragma once

#include <cstddef>
#include <functional>

namespace cuguard::tool {

/// Calls `work` for each index below `count`. The first exception stops the rest and is rethrown.
void for_each_index(size_t count, const std::function<void(size_t)>& work);

}  // namespace cuguard::tool
