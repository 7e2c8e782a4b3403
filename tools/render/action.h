// A decision, as a scheduler and a person read it.
#pragma once

#include "causes/action.h"

namespace cuguard::tool {

/// By Action.
inline constexpr std::array<std::string_view, 5> kActionIds = {"none", "retry", "retry-with",
                                                               "exclude", "stop"};
inline std::string_view action_id(Action action) { return kActionIds[static_cast<size_t>(action)]; }

/// The variables to set, with their values.
std::map<std::string, std::string> retry_with(const Decision& decision);

/// "retry-with. Restart the job with CUGUARD_RESERVE=512M."
std::string action_text(const Decision& decision, Cause cause);

}  // namespace cuguard::tool
