// One file that holds a record or a copy of it. It is created exclusively and known by its inode
// afterwards, so a link or file planted under its name is never written to. Signal-safe.
// The functions return 0, or an errno.
#pragma once

#include <span>

#include "base/system.h"
#include "base/text.h"

namespace cuguard::record {

class DumpFile {
 public:
  Path path;

  /// Creates the file with all its blocks, since a mapped hole on a full disk raises SIGBUS.
  int create_and_map(size_t size, Word& address);

  /// Writes the pages of `record` that changed since the last time. A lost file is made again.
  int copy_changes(std::span<const char> record);

  /// Replaces the file in one step.
  int replace_with(std::span<const char> image);

  /// Whether the path still names the file that was created, at its full size.
  bool is_intact() const;

  void remove();

 private:
  int create(size_t size);
  int write_changed_pages(const File& file, std::span<const char> record);

  uint64_t inode_ = 0;
  uint64_t size_ = 0;
  uint64_t* page_hashes_ = nullptr;
};

}  // namespace cuguard::record
