// Tells whether two dumps show the same failure, without judging either. Signal-safe.
#pragma once

#include <span>

#include "base/system.h"
#include "cuguard/format.h"

namespace cuguard::record {

inline bool read_exactly(const File& file, void* to, size_t size, uint64_t offset) {
  return file && sys(SYS_pread64, file.descriptor(), to, size, offset) == static_cast<long>(size);
}

/// Of the ending, the last failed call's status, the last exception's type and lines, and the place
/// of a crash. The dump is laid out as this process's record is. `buffer` is aligned for a note.
uint64_t failure_hash(const File& dump, const format::Header& header, std::span<char> buffer);

}  // namespace cuguard::record
