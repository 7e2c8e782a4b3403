// Finds the first operation on which the ranks of a communicator disagree.
#pragma once

#include "analysis/finding.h"
#include "analysis/waits.h"

namespace cuguard::tool {

struct Mismatch {
  /// The ranks that made one version of the call.
  struct Side {
    Processes processes;
    Call call;  ///< As the first of them made it.
  };
  const Group* group = nullptr;
  std::vector<Side> sides;  ///< The largest first.
  double time = 0;          ///< When the second version was entered, on the run's clock.
  bool survived = false;    ///< All finished it, and the communicator worked on.
};

/// At most one for each communicator; the earliest first.
std::vector<Mismatch> find_mismatches(const std::vector<Group>& groups);
Finding explain_mismatch(const Mismatch& mismatch, Symbols& symbols);

}  // namespace cuguard::tool
