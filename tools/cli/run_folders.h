// Where the processes of a launch leave their dumps, given a CUGUARD_DIR that may differ for each.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "cuguard/settings.h"

namespace cuguard::cli {

class DumpFolders {
 public:
  explicit DumpFolders(const PathPattern& pattern);

  /// The innermost folder that is the same for all ranks.
  const std::filesystem::path& root() const { return root_; }
  /// The folders that exist now and fit the pattern.
  std::vector<std::string> existing() const;

 private:
  std::filesystem::path root_;
  std::string glob_;
};

/// Where the shim writes when CUGUARD_DIR fails it.
std::string fallback_folder();

}  // namespace cuguard::cli
