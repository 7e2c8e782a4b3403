// A row for each setting. A new one is a field of Settings and a row here, which gives it its
// variable, its option of `cuguard run`, its complaints and its place in the dump.
#pragma once

#include <numeric>
#include <span>

#include "cuguard/setting_values.h"
#include "cuguard/settings.h"

namespace cuguard {

/// Only `cuguard run` reads it. It has no row, since an address can hold a key, which no dump may.
inline constexpr const char* kStoreVariable = "CUGUARD_STORE";

struct SettingRow {
  const char* variable;
  const char* default_value;
  const char* option;  ///< Of `cuguard run`, or null.
  const char* value_name;
  const char* help;
  typed::Complaint (*read)(std::string_view value, Settings& to);
  bool is_path = false;  ///< A '#' then starts no comment.
};

inline constexpr auto kSettingRows = std::to_array<SettingRow>({
    {"CUGUARD_RESERVE", "256M", "--reserve", "SIZE",
     "Memory that only libraries may use: 256M, 2% or 0",
     [](auto value, auto& to) {
       to.is_reserve_set = true;
       to.reserve_bytes = to.reserve_ppm = 0;
       if (value.ends_with('%')) return typed::read_percentage(value, to.reserve_ppm);
       return typed::read_size(typed::is_one_of(value, typed::kOff) ? "0" : value, to.reserve_bytes,
                               "write one such as 512M, 0.5G or 2%, or 0 for no reserve");
     }},
    {"CUGUARD_RESCUE", "on", "--rescue", "on|off",
     "Empty the framework's cache when a call starves",
     [](auto value, auto& to) { return typed::read_switch(value, to.rescue); }},
    {"CUGUARD_DIR", "cuguard-dumps", "--dir", "FOLDER",
     "Where dumps go; expands %h, %j, %p and %q{VAR}",
     [](auto value, auto& to) { return typed::read_path(value, to.directory); }, true},
    {"CUGUARD_READERS", "owner", "--readers", "owner|group", "Who may read the dumps and reports",
     [](auto value, auto& to) {
       return typed::read_choice(value, to.readers, {"owner|user", "group"},
                                 "is neither owner nor group");
     }},
    {"CUGUARD_LOG", "warn", "--log", "LEVEL", "off, error, warn, info or calls",
     [](auto value, auto& to) {
       return typed::read_choice(
           value, to.log,
           {typed::kOff, "error|errors|err", "warn|warning|warnings", "info", "calls|call"},
           "is not a level: write off, error, warn, info or calls");
     }},
    {"CUGUARD_LOG_FILE", "stderr", "--log-file", "FILE", "Where the log goes instead of stderr",
     [](auto value, auto& to) {
       return typed::read_path(typed::is_one_of(value, "stderr|-") ? "" : value, to.log_file);
     },
     true},
    {"CUGUARD_HANG_AFTER", "120s", "--hang-after", "TIME",
     "Save stacks and judge a job that has stood still so long",
     [](auto value, auto& to) { return typed::read_duration(value, to.hang_after_ns); }},
    {"CUGUARD_KERNELS", "marks", "--kernels", "MODE",
     "Follow the GPU's progress: marks, exact, core or off",
     [](auto value, auto& to) {
       return typed::read_choice(value, to.kernels,
                                 {typed::kOff, "marks|mark|on|1|true|yes", "exact", "core"},
                                 "is not a mode: write marks, exact, core or off");
     }},
    {kValuesVariable, "on", "--values", "on|off",
     "Keep source lines, and the numbers and shapes in variables",
     [](auto value, auto& to) { return typed::read_switch(value, to.values); }},
    {kOwnPackagesVariable, "none", "--own-packages", "NAMES",
     "Installed packages that count as your code, separated by commas",
     [](auto value, auto& to) { return typed::read_packages(value, to.own_packages); }},
    // Only the tool reads the file. The dump keeps its name for a later report.
    {"CUGUARD_KNOWN_ERRORS", "none", "--known-errors", "FILE",
     "A team's TOML file of known errors, with hints and actions",
     [](auto value, auto&) {
       PathPattern unused{};
       return typed::read_path(value, unused);
     },
     true},
    {"CUGUARD_RECORD_SIZE", "4M", "--record-size", "SIZE", "The size of one process's record",
     [](auto value, auto& to) {
       const auto complaint = typed::read_size(value, to.record_size, "write one such as 16M");
       const bool fits = to.record_size >= kLeastRecordSize && to.record_size <= kMostRecordSize;
       return complaint || fits ? complaint : typed::complain("is not between 1M and 1G");
     }},
    {"CUGUARD_ENABLE", "on", nullptr, nullptr, nullptr,
     [](auto value, auto& to) { return typed::read_switch(value, to.enable); }},
});

namespace typed {

/// `known` is one of our names, so it is short.
inline size_t edit_distance(View given, View known) {
  std::array<size_t, 32> row{};
  std::iota(row.begin(), row.end(), size_t{0});
  for (const char letter : given) {
    size_t diagonal = row[0]++;
    for (size_t i = 1; i <= known.size(); ++i) {
      const size_t replaced = diagonal + (same_letter(letter, known[i - 1]) ? 0 : 1);
      diagonal = row[i];
      row[i] = std::min({replaced, row[i] + 1, row[i - 1] + 1});
    }
  }
  return row[known.size()];
}

/// Least when `given` misspells the name (RESREVE), more when it extends (RESERVE_MB) or shortens
/// it (HANG), and otherwise SIZE_MAX.
inline size_t unlikeness(View given, View known) {
  const auto contains = [](View text, View part) {
    return part.size() >= 3 && !std::ranges::search(text, part, same_letter).empty();
  };
  take_one(given, "CUGUARD_");
  take_one(known, "CUGUARD_");
  const size_t distance = edit_distance(given, known);
  if (distance <= std::min<size_t>((known.size() + 1) / 2, 3)) return distance;
  return contains(given, known) || contains(known, given) ? kMaxPath - known.size() : SIZE_MAX;
}

/// Fills a zeroed buffer with one line, in which control characters become '?'.
inline void write_line(std::span<char> line, std::initializer_list<View> pieces) {
  size_t size = 0;
  for (const View piece : pieces) {
    for (const unsigned char c : piece) {
      if (size + 1 < line.size())
        line[size++] = c < ' ' || c == '\x7f' ? '?' : static_cast<char>(c);
    }
  }
}

}  // namespace typed

/// The body of apply_setting.
inline SettingProblem read_setting(Settings& settings, std::string_view name,
                                   std::string_view value) {
  using namespace typed;
  constexpr size_t kMostShown = 80;
  SettingProblem problem;
  if (name == kRunVariable || name == kStoreVariable) return problem;
  const auto* row = std::ranges::find(kSettingRows, name, &SettingRow::variable);
  if (row == kSettingRows.end()) {
    const auto distance = [name](const SettingRow& to) { return unlikeness(name, to.variable); };
    row = std::ranges::min_element(kSettingRows, {}, distance);
    const bool is_like = distance(*row) != SIZE_MAX;
    write_line(problem.what, {take(name, kMostShown), name.empty() ? "" : "...",
                              " is not a setting", is_like ? " (did you mean " : "",
                              is_like ? row->variable : "", is_like ? "?)" : ""});
    write_line(problem.fallback, {"ignoring it"});
    return problem;
  }
  // Docker's and systemd's env files leave a comment in the value.
  value = trim(row->is_path ? value : take(value, value.find('#')), kQuotes);
  if (value.empty()) return problem;
  Settings changed = settings;
  if (const Complaint why = row->read(value, changed)) {
    write_line(problem.what, {name, "=", take(value, kMostShown), value.empty() ? " " : "... ",
                              (*why)[0], (*why)[1], (*why)[2]});
    write_line(problem.fallback, {"using ", row->default_value});
  } else {
    settings = changed;
  }
  return problem;
}

}  // namespace cuguard
