// A dump's name: [rankN-]HOST-PID-KEYS.cuguard. KEYS is three numbers in hexadecimal: a hash of
// CUGUARD_RUN_ID, a hash of what the process runs, and a random one. So the dumps of one launch,
// and those of one command, are found in a large folder without opening a file. Signal-safe.
#pragma once

#include <array>
#include <cstdint>
#include <string_view>

#include "cuguard/format.h"

namespace cuguard::format {

/// Follows the name of a dump while a smaller one is written to take its place.
inline constexpr const char* kDraftExtension = ".part";

inline constexpr size_t kKeyDigits = 10;
using NameKey = std::array<char, kKeyDigits>;

/// FNV-1a, since the shim and the tool may come from different builds.
constexpr uint64_t stable_hash(std::string_view text, uint64_t hash = 0xcbf29ce484222325) {
  for (const char letter : text) hash = (hash ^ static_cast<unsigned char>(letter)) * 0x100000001b3;
  return hash;
}

constexpr NameKey name_key(uint64_t hash) {
  NameKey key{};
  hash ^= hash >> (4 * kKeyDigits);
  for (char& digit : key) {
    digit = "0123456789abcdef"[hash % 16];
    hash /= 16;
  }
  return key;
}

/// In the order in which they stand in a name.
enum class Key : uint8_t { Run, Command, Random, Count };

/// Empty for any other file, and for a dump of release 0.1.0.
constexpr std::string_view key_in(std::string_view name, Key key) {
  const size_t size = kKeyDigits * static_cast<size_t>(Key::Count);
  const size_t tail = size + std::string_view(kExtension).size();
  if (name.size() <= tail || !name.ends_with(kExtension)) return {};
  name.remove_prefix(name.size() - tail - 1);
  if (name[0] != '-' || name.find_first_not_of("0123456789abcdef", 1) != size + 1) return {};
  return {&name[1 + kKeyDigits * static_cast<size_t>(key)], kKeyDigits};
}

constexpr std::string_view text_of(const NameKey& key) { return {key.data(), key.size()}; }

}  // namespace cuguard::format
