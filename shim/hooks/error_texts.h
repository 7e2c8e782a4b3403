// What the libraries and the driver themselves say about a failure.
#pragma once

#include "base/text.h"
#include "hooks/invocation.h"

namespace cuguard::hooks {

struct ErrorTexts {
  Text<1024> library;
  Text<1536> driver;
};

/// The end of what the driver has logged since the last time. From driver 12.9 on.
void read_driver_log(ErrorTexts& texts);

void read_library_error(const Invocation& invocation, ErrorTexts& texts);

/// cudnnGetLastErrorString. Reading cuDNN's text clears it, so what the shim has read is handed on
/// here.
int give_error_text(Invocation& invocation);

}  // namespace cuguard::hooks
