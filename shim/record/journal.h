// Appending notes to the record, from any thread. Only the journals that are swept have a lock.
// Signal-safe.
#pragma once

#include <initializer_list>
#include <string_view>

#include "record/note_heap.h"
#include "record/record.h"

namespace cuguard::record {

/// Each has room of its own, so that a flood of one kind of note cannot push out another.
enum class Journal : uint8_t {
  Facts,        ///< Facts, functions and modules, until it is full.
  Code,         ///< Python functions, and the modules that the facts have no room for. It is swept.
  Failures,     ///< The first and the last ones.
  Denials,      ///< The last ones.
  Events,       ///< Rescues, waits and neighbours: the first and the last ones.
  Snapshots,    ///< The last two sets of stacks.
  Ending,       ///< Until it is full.
  KernelNames,  ///< It is swept.
  Suspects,     ///< The last two sets.
  Repeats,      ///< The last of the failures that come in floods.
  Count
};

using Texts = std::initializer_list<std::string_view>;

/// Masks the secrets in `texts`, which is why all stored text comes this way. Null when there was
/// no room.
const Note* write_note(Journal journal, NoteKind kind, std::span<const std::byte> fixed,
                       std::span<const Word> addresses, Texts texts);

/// The same, and it marks the journal's limit when there was no room.
bool append(Journal journal, NoteKind kind, std::span<const std::byte> fixed,
            std::span<const Word> addresses, Texts texts);

template <typename Fixed>
bool append(Journal journal, NoteKind kind, const Fixed& fixed, Texts texts = {}) {
  return append(journal, kind, std::as_bytes(std::span(&fixed, 1)), {}, texts);
}

template <typename Fixed>
bool append(Journal journal, const Fixed& fixed, Texts texts = {}) {
  return append(journal, Fixed::kKind, fixed, texts);
}

inline void add_fact(std::string_view key, std::string_view value) {
  if (!value.empty()) append(Journal::Facts, NoteKind::Fact, {}, {}, {key, value});
}

/// Drops the older of a journal's two sets, to make room for a new one.
void begin_set(Journal journal);

/// Frees the notes of Code or KernelNames that `keep` does not want.
void sweep(Journal journal, bool (*keep)(const Note&));

/// How much of such a journal is taken, in eighths.
size_t eighths_taken(Journal journal);

/// Null when the note is of another kind.
template <typename Fixed>
const Fixed* fixed_part(const Note& note) {
  const bool fits = load(note.kind) == Fixed::kKind && note.fixed_size == sizeof(Fixed) &&
                    load(note.size) >= sizeof note + sizeof(Fixed);
  return fits ? as<Fixed>(word(&note + 1)) : nullptr;
}

/// Every note of the record. Other threads may be overwriting them.
template <typename Visit>
void for_each_note(Visit visit) {
  for (size_t index = 0; state.blank.sections[index].kind == SectionKind::Journal; ++index)
    walk_notes(entries<char>(static_cast<Part>(index)), visit);
}

/// The bytes that the notes of a section take.
uint64_t journal_size(Part part);

/// Says in the dump, and once in the log, that the shim cannot do something. Topics are few.
void note_lack(std::string_view topic, std::string_view message);

}  // namespace cuguard::record
