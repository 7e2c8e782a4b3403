// The versions of the driver and of NVIDIA's libraries, as facts in the record.
#pragma once

#include "hooks/invocation.h"

namespace cuguard::hooks {

/// Of the library that the call went to, the first time.
void note_version_once(const Invocation& invocation);

/// Of all that are loaded, and why the driver is not when it is missing.
void note_all_versions();

void note_driver_version();

}  // namespace cuguard::hooks
