// Text from a dump, a folder or a library, made safe to show.
#pragma once

#include <string>
#include <string_view>

namespace cuguard::tool {

/// Valid UTF-8 on one line. Control characters, direction overrides and stray bytes become \xNN.
/// Text beyond `limit` bytes is cut, and marked so.
std::string printable(std::string_view text, size_t limit = 16384);

/// The same for a message: its lines are joined by spaces.
std::string printable_message(std::string_view text, size_t limit = 4096);

}  // namespace cuguard::tool
