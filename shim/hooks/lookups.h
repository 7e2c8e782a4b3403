// The two routes by which a function is found at run time: dlsym and cuGetProcAddress.
#pragma once

#include "hooks/invocation.h"

namespace cuguard::hooks {

int look_up_in_driver(Invocation& invocation);

}  // namespace cuguard::hooks
