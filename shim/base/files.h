// Questions about files and folders. Signal-safe.
#pragma once

#include <sys/stat.h>
#include <sys/vfs.h>

#include <optional>

#include "base/process.h"
#include "base/system.h"
#include "base/text.h"

namespace cuguard {

/// Of the name itself, when it is a link.
inline std::optional<struct stat> file_status(const char* path, long folder = AT_FDCWD) {
  struct stat status {};
  if (sys(SYS_newfstatat, folder, path, &status, AT_SYMLINK_NOFOLLOW) != 0) return std::nullopt;
  return status;
}

/// For a folder of the shim's own making: does what CUGUARD_READERS asks.
inline void open_folder_to_readers(const char* path) {
  if (process.settings.readers != Readers::Group) return;
  if (const auto status = file_status(path); status && S_ISDIR(status->st_mode))
    sys(SYS_fchmodat, AT_FDCWD, path, group_folder_mode(status->st_mode));
}

/// Likewise for a file.
inline void open_file_to_readers(const File& file) {
  sys(SYS_fchmod, file.descriptor(), file_mode(process.settings.readers));
}

/// Like `mkdir -p "$(dirname PATH)"`. Returns 0, or the errno of the first folder that failed.
inline int make_parent_folders(std::string_view path) {
  int error = 0;
  Path folder;
  for (size_t end = path.find('/', 1); end != std::string_view::npos;
       end = path.find('/', end + 1)) {
    folder.cut() << std::string_view(path.data(), end);
    const long result = sys(SYS_mkdirat, AT_FDCWD, folder.c_str(), 0777);
    if (result == 0) open_folder_to_readers(folder.c_str());
    if (result == 0 || result == -EEXIST) {
      error = 0;
    } else if (error == 0) {
      error = static_cast<int>(-result);
    }
  }
  return error;
}

/// Calls `visit` with each name in an open folder, until it returns false. A zero byte follows
/// each.
template <typename Visit>
void for_each_name(const File& folder, std::span<char> buffer, Visit visit) {
  constexpr size_t kLengthOffset = 16;  // In a linux_dirent64.
  constexpr size_t kNameOffset = 19;
  long size = 0;
  while ((size = sys(SYS_getdents64, folder.descriptor(), buffer.data(), buffer.size())) > 0) {
    for (size_t offset = 0; offset < static_cast<size_t>(size);
         offset += *as<uint16_t>(word(&buffer[offset + kLengthOffset]))) {
      if (!visit(std::string_view(&buffer[offset + kNameOffset]))) return;
    }
  }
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
