// Whether a case is a lack of GPU memory, and how much was missing. The rules in memory.cpp then
// ask who held it.
#pragma once

#include "analysis/rules/rule.h"

namespace cuguard::tool {

struct Shortage {
  bool by_application = false;  ///< Else a library, or the driver, went short.
  uint64_t requested = 0;       ///< 0 when unknown.
  uint64_t available = 0;       ///< What the request could have had, the reserve included.
  std::optional<Ledger> ledger;

  uint64_t missing() const { return std::max<uint64_t>(less(requested, available), 1); }
};

std::optional<Shortage> find_shortage(const Case& c);

/// Whether the failed call, or the one inside it, was for pinned host memory.
bool is_host_allocation(const Case& c);
/// Whether the status says that the caller was wrong, which no lack of memory explains.
bool blames_the_caller(const Case& c);

}  // namespace cuguard::tool
