// Bounded access to the bytes of one dump. Nothing in the file is trusted. It is read, not mapped,
// because a living process can shrink it at any moment.
#pragma once

#include <algorithm>
#include <cstdio>
#include <cstring>
#include <functional>
#include <memory>
#include <optional>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

#include "cuguard/launches.h"
#include "reader/version_1.h"

namespace cuguard::tool {

inline constexpr uint64_t kMostFileBytes = uint64_t{2} << 30U;
inline constexpr uint64_t kMostNoteBytes = uint64_t{64} << 20U;  ///< Of one dump, in all.

/// A dump that came out of an archive: a stretch of a temporary file.
struct Unpacked {
  std::shared_ptr<std::FILE> file;
  uint64_t offset = 0;
  uint64_t size = 0;
};

/// What an archive says of a process whose dump has no ending. The last two lived, and their pack
/// has that Recency.
enum class WhenPacked : uint8_t { Unknown, Gone, Running, Stopped, Outdated, Silent };

/// Where a dump is: in `bytes` or `unpacked` when one is given, else in the file at `path`.
struct Source {
  std::string path;
  std::shared_ptr<const std::string> bytes;
  Unpacked unpacked;
  Unpacked names;  ///< For one that was unpacked: see kept_names.h.
  WhenPacked when_packed = WhenPacked::Unknown;
  /// It is from a store, and its host has not told what became of the process since.
  bool is_outdated = false;
};

/// Nothing can be saved of a file. The text says why, without the path.
class DumpError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// Why a dump could be read only in part.
struct Damage {
  enum class Kind : uint8_t { Cut, SectionTable, Notes, TooManyNotes, ReadError };
  Kind kind;
  uint64_t size = 0;  ///< What is left of a cut file.
  int error = 0;      ///< The errno of a failed read.
  bool hides_notes = true;
  bool operator==(const Damage&) const = default;
};

/// A stored struct. The fields that it has gained since the bytes were written are zero.
template <typename Struct>
Struct stored(std::string_view bytes, uint32_t version = format::kVersion) {
  if (!gaps_of<Struct>().empty() && version == 1) return widened<Struct>(bytes);
  Struct value;
  // A copy of a constant size is inlined, which counts over millions of calls.
  if (bytes.size() >= sizeof value) {
    std::memcpy(&value, bytes.data(), sizeof value);
  } else {
    value = {};
    std::memcpy(&value, bytes.data(), bytes.size());
  }
  return value;
}

/// One note, valid during the visit.
struct NoteView {
  format::NoteKind kind;
  uint64_t time;
  std::string_view fixed;
  std::string_view rest;
  uint32_t version = format::kVersion;
  uint64_t offset = 0;  ///< In the dump.

  template <typename Struct>
  std::optional<Struct> as() const {
    if (kind != Struct::kKind || fixed.empty()) return std::nullopt;
    return stored<Struct>(fixed, version);
  }
  /// Takes the next text from `rest`; empty when there is none.
  std::string_view next_text();
};

class DumpFile {
 public:
  /// Throws DumpError.
  explicit DumpFile(const Source& source);

  const format::Header& header() const { return header_; }
  double modified_unix() const { return modified_unix_; }
  /// What was found wrong so far.
  const std::vector<Damage>& damage() const { return damage_; }

  void each_note(const std::function<void(NoteView&)>& visit);

  /// Visits the first `limit` entries of a section, free ones too.
  template <typename Entry, typename Visit>
  void each(format::SectionKind kind, Visit visit, uint64_t limit = UINT64_MAX) {
    each_chunk(kind, sizeof(Entry), limit, [&](std::string_view chunk, size_t stride) {
      for (size_t at = 0; at + stride <= chunk.size(); at += stride) {
        visit(stored<Entry>(chunk.substr(at, stride), header_.version));
      }
    });
  }

  /// Has the kernel fetch a section in the background.
  void prefetch(format::SectionKind kind);

  std::optional<format::Frame> frame(uint32_t index);

  uint64_t size() const { return size_; }
  /// Up to `size` bytes, valid until the next call. It reads at least `ahead` from the file.
  std::string_view read(uint64_t offset, size_t size, size_t ahead = 0);

 private:
  class Descriptor {
   public:
    Descriptor() = default;
    Descriptor(const Descriptor&) = delete;
    Descriptor& operator=(const Descriptor&) = delete;
    ~Descriptor();
    int value = -1;
  };

  void open_file(const std::string& path);
  void read_header();
  void check_sections();
  void read_journal(const format::Section& section, uint64_t& seen,
                    const std::function<void(NoteView&)>& visit);
  void note_damage(const Damage& what);
  const format::Section* find(format::SectionKind kind, size_t entry_size);
  void each_chunk(format::SectionKind kind, size_t entry_size, uint64_t limit,
                  const std::function<void(std::string_view, size_t)>& visit);

  std::shared_ptr<const std::string> bytes_;
  Unpacked unpacked_;
  Descriptor descriptor_;
  uint64_t size_ = 0;
  double modified_unix_ = 0;
  format::Header header_{};
  std::vector<format::Section> sections_;
  std::vector<Damage> damage_;
  std::vector<char> buffer_;
  uint64_t buffer_offset_ = 0;
  size_t buffer_size_ = 0;
};

}  // namespace cuguard::tool
