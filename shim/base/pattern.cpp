// Signal-safe: a crash may be the first time that a process needs its dump's path.
#include <cstring>

#include "cuguard/settings.h"

namespace cuguard {
namespace {

std::string_view variable(const char* const* environment, std::string_view name) {
  for (; environment != nullptr && *environment != nullptr; ++environment) {
    std::string_view entry = *environment;
    if (entry.size() > name.size() && entry[name.size()] == '=' &&
        std::memcmp(entry.data(), name.data(), name.size()) == 0) {
      entry.remove_prefix(name.size() + 1);
      return entry;
    }
  }
  return {};
}

class PathWriter {
 public:
  explicit PathWriter(PathPattern& path) : path_(&path) {}

  void add(char c) {
    if (size_ < kMaxPath) (*path_)[size_++] = c;
  }

  void add(std::string_view text) {
    for (const char c : text) add(c);
  }

  /// A host or a job is one component of the path, whatever its name.
  void add_component(std::string_view text, std::string_view if_empty) {
    for (const char c : text.empty() ? if_empty : text) add(c == '/' ? '_' : c);
  }

  void add_number(uint32_t number) {
    uint32_t power = 1;
    while (number / power >= 10) power *= 10;
    for (; power != 0; power /= 10) add(static_cast<char>('0' + number / power % 10));
  }

  bool finish() {
    const bool fits = size_ < kMaxPath;
    (*path_)[fits ? size_ : 0] = '\0';
    return fits;
  }

 private:
  PathPattern* path_;
  size_t size_ = 0;
};

/// Adds the variable that `rest`, "{NAME}...", starts with, and returns what follows it.
const char* add_variable(PathWriter& path, const char* rest, const char* const* environment) {
  const auto* end = static_cast<const char*>(std::memchr(rest, '}', std::strlen(rest)));
  if (*rest != '{' || end == nullptr) return rest;
  const std::string_view name(rest + 1, static_cast<size_t>(end - rest - 1));
  const std::string_view value = variable(environment, name);
  if (value.empty()) {
    // With nothing in its place, %q{SCRATCH}/dumps would be a folder in the root.
    path.add("no-");
    path.add(name);
  }
  path.add(value);
  return end + 1;
}

}  // namespace

bool expand_pattern(const PathPattern& pattern, const PatternValues& values, PathPattern& result) {
  PathWriter path(result);
  for (const char* rest = pattern.data(); *rest != '\0';) {
    const char c = *rest++;
    if (c != '%' || *rest == '\0') {
      path.add(c);
      continue;
    }
    switch (*rest++) {
      case 'h':
        path.add_component(values.host, "no-host");
        break;
      case 'j':
        path.add_component(values.job_id, "no-job");
        break;
      case 'p':
        path.add_number(values.pid);
        break;
      case 'q':
        rest = add_variable(path, rest, values.environment);
        break;
      default:
        path.add('%');
    }
  }
  return path.finish();
}

std::string_view job_id(const char* const* environment) {
  for (const char* name : {"SLURM_JOB_ID", "PBS_JOBID", "LSB_JOBID", "JOB_ID"}) {
    if (const std::string_view id = variable(environment, name); !id.empty()) return id;
  }
  const std::string_view id = variable(environment, "TORCHELASTIC_RUN_ID");
  return id == "none" ? std::string_view() : id;
}

}  // namespace cuguard
