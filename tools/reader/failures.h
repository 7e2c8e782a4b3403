// Which of a dump's failures stay in memory, when it has more than there is room for.
#pragma once

#include "reader/process.h"

namespace cuguard::tool {

/// Cuts `failures`, which are by time, to `most`. Repeats go first, and then those in the middle.
/// The first and the last of each severity stay, and the first failure of each device fault.
/// True when an error went that is not a repeat of one that stays.
bool thin_failures(std::vector<Failure>& failures, size_t most);

}  // namespace cuguard::tool
