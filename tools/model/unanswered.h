// What a rank has finished when its driver no longer says. Its own count dates from the last
// answer, so only the other ranks can show that an operation is still open.
#pragma once

#include "model/waits.h"

namespace cuguard::tool {

/// Raises such a member's `finished` up to its first operation that a peer has not entered. Without
/// one it `is_unsure`, and waits for nothing, unless no rank's record says more.
void pass_over_unanswered(std::vector<Group>& groups);

}  // namespace cuguard::tool
