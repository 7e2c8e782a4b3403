// The small dump that a clean exit leaves: every note and table, but only the last calls.
// Signal-safe.
#pragma once

#include <span>

namespace cuguard::record {

/// In memory that is never freed. Empty when there is none.
std::span<const char> shrunk_record();

}  // namespace cuguard::record
