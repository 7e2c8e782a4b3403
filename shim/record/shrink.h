// The small dump that a clean exit leaves, and that a repeat of a failure is cut down to: every
// note and table, but only the last calls. Signal-safe.
#pragma once

#include <span>

#include "record/note_heap.h"
#include "record/record.h"

namespace cuguard::record {

/// Enough for the verdict to stay, which can rest on the last collectives of several communicators.
inline constexpr size_t kCallsOfARepeat = 256;

inline std::span<const Section> laid_out_sections() {
  return {state.blank.sections.data(), state.blank.section_count};
}

class ShrunkImage {
 public:
  /// `room` is as large as the whole record. It keeps `last_calls` of each section.
  ShrunkImage(const Header& from, size_t last_calls, char* room);

  /// Takes each of laid_out_sections() in turn, with its contents.
  void add(const Section& section, std::span<const char> bytes);
  std::span<const char> bytes() const { return {as<char>(word(header_)), header_->file_size}; }

 private:
  Header* header_;
  size_t last_calls_;
};

/// Of this process, in memory that is never freed. Empty when there is none.
std::span<const char> shrunk_record();

}  // namespace cuguard::record
