// Short cuts for the driver calls that outnumber all others: launches, polls, and questions about
// kernels. The driver's own calls run so deep that each further frame costs a mispredicted return,
// so these get one frame, and go to their stub only for a new kernel or after a failure.
#pragma once

#include "hooks/routes.h"

namespace cuguard::hooks {

/// A function to hand out in place of `stub`, which is bound to `real`; or `stub` itself.
Word short_cut_for(const Hook& hook, Word real, Word stub);

}  // namespace cuguard::hooks
