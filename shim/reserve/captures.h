// The stream captures that are open. PyTorch cannot flush its cache during one, so nothing is
// refused or rescued then.
#pragma once

#include <cuda.h>

namespace cuguard::reserve {

bool is_any_capture_open();

/// Before the driver is asked, so that no refusal falls between the two.
void open_capture(CUstream stream);

/// The capture that began on `stream`, if any, has ended or failed to begin.
void close_capture(CUstream stream);

}  // namespace cuguard::reserve
