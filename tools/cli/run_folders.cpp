#include "cli/run_folders.h"

#include <glob.h>
#include <unistd.h>

#include <algorithm>

#include "cli/run_environment.h"

namespace cuguard::cli {
namespace {

/// Stands for a part that differs between processes. No pattern has a control character.
constexpr char kVaries = '\1';

std::string shared_value(const std::string& placeholder) {
  if (placeholder == "%%") return "%";
  std::string job(job_id(environ));
  std::ranges::replace(job, '/', '_');
  if (placeholder == "%j" && !job.empty()) return job;
  if (placeholder.starts_with("%q")) {
    // A path is the same everywhere; a word may be this rank's own, or set later by a launcher.
    std::string value = variable(placeholder.substr(3, placeholder.size() - 4).c_str());
    if (value.find('/') != std::string::npos) return value;
  }
  return {kVaries};
}

}  // namespace

DumpFolders::DumpFolders(const PathPattern& pattern) {
  std::string path;
  for (std::string_view rest = pattern.data(); !rest.empty();) {
    size_t length = 1;
    if (rest.starts_with('%')) length = rest.starts_with("%q") ? rest.find('}') + 1 : 2;
    const std::string part(rest.substr(0, length));
    path += length == 1 ? part : shared_value(part);
    rest.remove_prefix(length);
  }
  const size_t varies = path.find(kVaries);
  root_ = varies == std::string::npos ? path : path.substr(0, path.rfind('/', varies) + 1);
  if (root_.empty()) root_ = ".";
  for (const char letter : path) {
    if (std::string_view("*?[\\").find(letter) != std::string_view::npos) glob_ += '\\';
    glob_ += letter == kVaries ? '*' : letter;
  }
}

std::vector<std::string> DumpFolders::existing() const {
  glob_t found{};
  std::vector<std::string> folders;
  if (glob(glob_.c_str(), GLOB_ONLYDIR, nullptr, &found) == 0) {
    folders.assign(found.gl_pathv, found.gl_pathv + found.gl_pathc);
  }
  globfree(&found);
  return folders;
}

std::string fallback_folder() {
  const std::string temporary = variable("TMPDIR");
  return (temporary.empty() ? "/tmp" : temporary) + "/cuguard-" + std::to_string(getuid());
}

}  // namespace cuguard::cli
