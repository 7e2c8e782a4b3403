// What a process was doing when its record ends.
#pragma once

#include "analysis/stacks.h"

namespace cuguard::tool {

struct Whereabouts {
  std::string site;  ///< Up to three frames; empty when the record has none.
  std::string
      function;      ///< The innermost Python function that is the user's, if a stack was saved.
  std::string call;  ///< Where no stack was saved: the recorded call that `site` is of.
  bool in_call = false;
  bool running = false;

  /// "It was at train.py:88 in main"; empty when nothing is known.
  std::string sentence() const;
};

/// The stacks saved last, if they are newer than its last call.
std::vector<ThreadStack> last_stacks(Record& record);

/// The Python line of a collective. The thread of a backward pass has none: then it is the line at
/// which Python stood when stacks were saved between the call and `until`.
std::string waiting_site(Record& record, const Call& call, double until);

/// From those stacks, or else from its last call.
Whereabouts whereabouts(Record& record, Symbols& symbols);

}  // namespace cuguard::tool
