// A journal whose notes can be freed one by one. Free room is an unfinished note, and the chain of
// sizes is whole after every store, so a reader needs to know nothing of it and a kill does no
// harm. Its user provides the lock. All zeroes is the empty heap. Signal-safe.
#pragma once

#include <cstring>
#include <span>

#include "base/sync.h"
#include "cuguard/notes.h"

namespace cuguard::record {

constexpr bool is_note_size(uint32_t size, size_t room) {
  return size >= sizeof(format::Note) && size % alignof(format::Note) == 0 && size <= room;
}

/// Visits the notes from `room`'s start, unfinished ones too, as far as their sizes make sense.
template <typename Visit>
void walk_notes(std::span<char> room, Visit visit) {
  for (size_t offset = 0; offset + sizeof(format::Note) <= room.size();) {
    auto& note = *as<format::Note>(word(&room[offset]));
    const uint32_t size = load(note.size);
    if (!is_note_size(size, room.size() - offset)) return;
    visit(note);
    offset += size;
  }
}

class NoteHeap {
 public:
  /// An unfinished note of at least `size` bytes, all zeroes; or null. Free room is taken in order,
  /// and what is passed over waits for the next sweep.
  format::Note* claim(std::span<char> room, uint32_t size) {
    if (refused_ != 0 && size >= refused_) return nullptr;
    size_t passed = 0;
    size_t offset = next_;
    while (offset < end_) {
      format::Note& note = note_at(room, offset);
      if (!is_note_size(note.size, end_ - offset)) return nullptr;
      const bool is_free = note.kind == format::NoteKind::Unfinished;
      if (is_free && note.size >= size) break;
      passed += is_free ? note.size : 0;
      offset += note.size;
    }
    if (offset + size > room.size()) {
      refused_ = size;
      store(taken_, room.size());
      return nullptr;
    }
    format::Note& note = note_at(room, offset);
    if (offset == end_) {
      store(note.size, size);
      store(end_, end_ + size);
    } else if (note.size >= size + sizeof note) {
      note_at(room, offset + size) = {.size = note.size - size};
      store(note.size, size);
    }
    std::memset(&note + 1, 0, note.size - sizeof note);
    next_ = offset + note.size;
    store(taken_, taken_ + passed + note.size);
    return &note;
  }

  /// Frees the notes that `keep` does not want.
  template <typename Keep>
  void sweep(std::span<char> room, Keep keep) {
    size_t kept = 0;
    format::Note* hole = nullptr;
    walk_notes(room.first(end_), [&](format::Note& note) {
      if (note.kind != format::NoteKind::Unfinished && keep(note)) {
        kept += note.size;
        hole = nullptr;
      } else if (hole != nullptr) {
        store(hole->size, hole->size + note.size);
      } else {
        store(note.kind, format::NoteKind::Unfinished);
        hole = &note;
      }
    });
    store(taken_, kept);
    next_ = 0;
    refused_ = 0;
  }

  /// These two need no lock. Once a note has found no room, all of it counts as taken.
  size_t end() const { return load(end_); }
  size_t taken() const { return load(taken_); }

 private:
  static format::Note& note_at(std::span<char> room, size_t offset) {
    return *as<format::Note>(word(&room[offset]));
  }

  size_t next_ = 0;
  size_t end_ = 0;
  size_t taken_ = 0;
  uint32_t refused_ = 0;  ///< The least size that has found no room since the last sweep.
};

}  // namespace cuguard::record
