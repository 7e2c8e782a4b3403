// Questions about files and folders. Signal-safe.
#pragma once

#include <sys/stat.h>
#include <sys/vfs.h>

#include <optional>

#include "base/system.h"
#include "base/text.h"

namespace cuguard {

/// Like `mkdir -p "$(dirname PATH)"`. Returns 0, or the errno of the first folder that failed.
inline int make_parent_folders(std::string_view path) {
  int error = 0;
  Path folder;
  for (size_t end = path.find('/', 1); end != std::string_view::npos;
       end = path.find('/', end + 1)) {
    folder.cut() << std::string_view(path.data(), end);
    const long result = sys(SYS_mkdirat, AT_FDCWD, folder.c_str(), 0777);
    if (result == 0 || result == -EEXIST) {
      error = 0;
    } else if (error == 0) {
      error = static_cast<int>(-result);
    }
  }
  return error;
}

/// Of the name itself, when it is a link.
inline std::optional<struct stat> file_status(const char* path) {
  struct stat status {};
  if (sys(SYS_newfstatat, AT_FDCWD, path, &status, AT_SYMLINK_NOFOLLOW) != 0) return std::nullopt;
  return status;
}

inline std::optional<struct statfs> file_system_of(const char* path) {
  struct statfs status {};
  if (sys(SYS_statfs, path, &status) != 0) return std::nullopt;
  return status;
}

struct Room {
  uint64_t total = UINT64_MAX;
  uint64_t free = UINT64_MAX;
};

inline Room room_in(const char* path) {
  const auto status = file_system_of(path);
  if (!status || status->f_blocks == 0) return {};
  const auto block = static_cast<uint64_t>(status->f_bsize);
  return {status->f_blocks * block, status->f_bavail * block};
}

template <size_t N>
void append_link_target(const char* path, Text<N>& text) {
  std::array<char, N> target{};
  const long size = sys(SYS_readlinkat, AT_FDCWD, path, target.data(), target.size());
  if (size > 0) text << std::string_view(target.data(), static_cast<size_t>(size));
}

}  // namespace cuguard
