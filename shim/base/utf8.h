// Telling text from stray bytes, for the log. Signal-safe.
#pragma once

#include <cstdint>
#include <string_view>

namespace cuguard {

/// How much of `text` is UTF-8, up to its first stray byte.
inline size_t utf8_length(std::string_view text) {
  size_t length = 0;
  while (length < text.size()) {
    const auto lead = static_cast<uint8_t>(text[length]);
    if (lead >= 0x80 && (lead < 0xc2 || lead > 0xf4)) break;
    const size_t more = lead < 0x80 ? 0 : (lead < 0xe0 ? 1 : (lead < 0xf0 ? 2 : 3));
    // The second byte rules out overlong forms, surrogates and what lies beyond Unicode.
    uint8_t least = lead == 0xe0 ? 0xa0 : (lead == 0xf0 ? 0x90 : 0x80);
    uint8_t most = lead == 0xed ? 0x9f : (lead == 0xf4 ? 0x8f : 0xbf);
    for (size_t index = length + 1; index <= length + more; ++index, least = 0x80, most = 0xbf) {
      const auto next = static_cast<uint8_t>(index < text.size() ? text[index] : 0);
      if (next < least || next > most) return length;
    }
    length += more + 1;
  }
  return length;
}

}  // namespace cuguard
