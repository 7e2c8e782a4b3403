// Telling text from stray bytes, for the log. Signal-safe.
#pragma once

#include <cstdint>
#include <string_view>

namespace cuguard {

/// The bytes of the character that `text` starts with, or 0 if it starts with a stray byte.
inline size_t utf8_character_size(std::string_view text) {
  const auto lead = static_cast<uint8_t>(text[0]);
  if (lead < 0x80) return 1;
  if (lead < 0xc2 || lead > 0xf4) return 0;
  const size_t size = lead < 0xe0 ? 2 : (lead < 0xf0 ? 3 : 4);
  // The second byte rules out overlong forms, surrogates and what lies beyond Unicode.
  uint8_t least = lead == 0xe0 ? 0xa0 : (lead == 0xf0 ? 0x90 : 0x80);
  uint8_t most = lead == 0xed ? 0x9f : (lead == 0xf4 ? 0x8f : 0xbf);
  for (size_t index = 1; index < size; ++index, least = 0x80, most = 0xbf) {
    const auto next = static_cast<uint8_t>(index < text.size() ? text[index] : 0);
    if (next < least || next > most) return 0;
  }
  return size;
}

/// How much of `text` is UTF-8, up to its first stray byte.
inline size_t utf8_length(std::string_view text) {
  size_t length = 0;
  while (length < text.size()) {
    const size_t size = utf8_character_size({text.data() + length, text.size() - length});
    if (size == 0) break;
    length += size;
  }
  return length;
}

}  // namespace cuguard
