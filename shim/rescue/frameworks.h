// How each framework gives its cache back. To add one, add a row in frameworks.cpp.
#pragma once

#include "base/text.h"

namespace cuguard::rescue {

using Names = Text<96>;

/// With the GIL held. It imports nothing, and leaves no exception. Appends those that answered.
void empty_framework_caches(Names& emptied);

inline void add_name(Names& names, const char* name) {
  names << (names.empty() ? "" : ", ") << name;
}

}  // namespace cuguard::rescue
