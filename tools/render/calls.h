// The recorded calls of one process, as text.
#pragma once

#include <ostream>

#include "render/stacks.h"
#include "render/style.h"

namespace cuguard::tool {

struct CallFilter {
  std::vector<std::string> functions;  ///< Parts of names, in any case; empty for all.
  bool failed = false;                 ///< Only those that failed, were denied or did not return.
  size_t last = kMostCalls;
  bool without_launches = false;
};

enum class StackDetail : uint8_t { Site, Folded, Full };

/// Calls and launches, oldest first. A stack is printed at its first use, and named by its number
/// afterwards. Returns how many there were.
size_t write_calls(std::ostream& out, Record& record, const CallFilter& filter, StackDetail detail,
                   Symbols& symbols, const Style& style);

}  // namespace cuguard::tool
