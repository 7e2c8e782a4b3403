// Takes the dumps out of tar archives and compressed files, with libarchive. They go into one
// temporary file that has no name, so the names inside an archive are only ever shown.
#pragma once

#include "reader/process.h"

struct archive;

namespace cuguard::tool {

inline constexpr size_t kMostDumps = 65536;
inline constexpr size_t kMostFolderEntries = 1U << 20U;
/// Of all archives together: 4,096 dumps of the default size fit.
inline constexpr uint64_t kMostUnpackedBytes = 20 * kGiB;
/// What must be decompressed only to get past it.
inline constexpr uint64_t kMostSkippedBytes = 2 * kGiB;

struct Found {
  std::vector<Source> sources;
  std::vector<std::string> problems;  ///< "PATH is not a cuguard dump"
  size_t unreadable = 0;              ///< Those of them that may hide a dump.

  /// Throws std::runtime_error past kMostDumps.
  void add(Source source);
};

/// As gzip and its kin name a dump that they have compressed.
bool names_a_compressed_dump(std::string_view name);

/// Whether libarchive takes the file for an archive, or for compressed.
bool is_packed(const std::string& path);

class Unpacker {
 public:
  explicit Unpacker(Found& found) : found_(found) {}

  /// Of a cut or damaged file it saves what it can. Throws std::runtime_error past a limit.
  void unpack(const std::string& path);

 private:
  void read_members(archive* from, const std::string& path);
  void take_compressed(archive* from, const std::string& name);
  /// `declared` is the size that an archive gives, or 0.
  void take(archive* from, const std::string& name, uint64_t declared);
  void store(std::string_view bytes, uint64_t offset);
  void count_skipped(const std::string& name, uint64_t bytes);
  void note_damage(archive* from, const std::string& name);

  Found& found_;
  std::shared_ptr<std::FILE> file_;
  uint64_t size_ = 0;
  uint64_t skipped_ = 0;
  size_t members_ = 0;
};

}  // namespace cuguard::tool
