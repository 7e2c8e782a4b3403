// What /proc tells of this process and of those that started it. Signal-safe.
#pragma once

#include <optional>

#include "base/clock.h"
#include "base/files.h"

namespace cuguard {

inline constexpr uint64_t kStatTick = kSecond / 100;  ///< USER_HZ.

struct ProcessStat {
  uint64_t pid = 0;
  Text<32> name;  ///< Empty when there is no such process.
  uint64_t parent = 0;
  uint64_t start_ticks = 0;
  bool has_terminal = false;
  bool has_ended = false;
};

/// With pid 0, of this process.
inline Text<64> proc_file(uint64_t pid, const char* name) {
  Text<64> path;
  pid == 0 ? path << "/proc/self/" : path << "/proc/" << pid << '/';
  return path << name;
}

inline ProcessStat read_stat(uint64_t pid) {
  std::array<char, 768> buffer{};
  std::string_view line = read_file(proc_file(pid, "stat").c_str(), buffer);
  const size_t name_end = line.rfind(')');
  ProcessStat stat;
  if (name_end == std::string_view::npos) return stat;
  stat.pid = parse_number(line);
  stat.name << Plain{after({line.data(), name_end}, line.find('(') + 1)};
  line = after(line, name_end);
  stat.has_ended = field(line, 1) == "Z";
  stat.parent = parse_number(field(line, 2));
  stat.has_terminal = parse_number(field(line, 5)) != 0;
  stat.start_ticks = parse_number(field(line, 20));
  return stat;
}

/// Calls `visit` with each, parent first, until it returns false.
template <typename Visit>
void for_each_ancestor(Visit visit) {
  constexpr size_t kMostAncestors = 16;
  ProcessStat stat = read_stat(0);
  for (size_t depth = 0; depth < kMostAncestors && stat.parent != 0; ++depth) {
    stat = read_stat(stat.parent);
    if (stat.name.empty() || !visit(stat)) return;
  }
}

/// As the process was started with it. `start` ends with the equals sign.
inline Text<1024> initial_variable(uint64_t pid, std::string_view start) {
  Text<1024> value;
  for_each_piece(proc_file(pid, "environ").c_str(), '\0', [&](std::string_view variable) {
    if (variable.starts_with(start)) value << after(variable, start.size());
    return value.empty();
  });
  return value;
}

inline bool is_preloaded(uint64_t pid) {
  return contains(initial_variable(pid, "LD_PRELOAD=").view(), "cuguard");
}

/// The name of its file. A script's process is named after the script, which hides what runs it.
inline Text<256> program_of(uint64_t pid) {
  Text<1024> path;
  append_link_target(proc_file(pid, "exe").c_str(), path);
  return Text<256>() << base_name(path.view());
}

inline bool is_shell(std::string_view program) {
  return program.size() <= 4 && program.ends_with("sh") && program != "ssh";
}

}  // namespace cuguard
