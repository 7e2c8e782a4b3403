// The verdict on a run in which nothing failed for good.
#pragma once

#include "analysis/advice.h"
#include "analysis/finding.h"

namespace cuguard::tool {

/// `healthy`, or `rescued`.
Finding explain_health(const Run& run, const Advice& advice, Symbols& symbols);

/// The run's rescues that worked; empty when there were none.
std::optional<Finding> explain_rescues(const Run& run, const Advice& advice, Symbols& symbols);

}  // namespace cuguard::tool
