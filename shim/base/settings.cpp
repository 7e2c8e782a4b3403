#include "cuguard/settings.h"

#include <numeric>
#include <span>

#include "setting_values.h"

namespace cuguard {
namespace {

using typed::Complaint;
using typed::is_one_of;

constexpr Settings kDefaults;
constexpr std::string_view kPrefix = "CUGUARD_";

bool means_off(std::string_view value) {
  return is_one_of(value, {"off", "0", "false", "no", "n", "none", "disable", "disabled"});
}

Complaint read_switch(std::string_view value, bool& result) {
  const bool on = is_one_of(value, {"on", "1", "true", "yes", "y", "enable", "enabled"});
  if (!on && !means_off(value)) return {{"is neither on nor off"}};
  result = on;
  return {};
}

Complaint read_reserve(std::string_view value, Settings& settings) {
  settings.reserve_bytes = 0;
  settings.reserve_ppm = 0;
  if (means_off(value)) return {};
  if (typed::take_last(value, typed::Spellings{"%"})) {
    return typed::read_percentage(value, settings.reserve_ppm);
  }
  return typed::read_size(value, "write one such as 512M, 0.5G or 2%, or 0 for no reserve",
                          settings.reserve_bytes);
}

Complaint read_record_size(std::string_view value, Settings& settings) {
  uint64_t& size = settings.record_size;
  if (auto complaint = typed::read_size(value, "write one such as 16M", size)) return complaint;
  if (size < kLeastRecordSize || size > kMostRecordSize) return {{"is not between 1M and 1G"}};
  return {};
}

Complaint read_hang_after(std::string_view value, Settings& settings) {
  settings.hang_after_ns = 0;
  if (means_off(value) || is_one_of(value, {"never"})) return {};
  return typed::read_duration(value, settings.hang_after_ns);
}

Complaint read_log_level(std::string_view value, Settings& settings) {
  if (means_off(value)) {
    settings.log = LogLevel::Off;
  } else if (is_one_of(value, {"error", "errors", "err"})) {
    settings.log = LogLevel::Error;
  } else if (is_one_of(value, {"warn", "warning", "warnings"})) {
    settings.log = LogLevel::Warn;
  } else if (is_one_of(value, {"info"})) {
    settings.log = LogLevel::Info;
  } else if (is_one_of(value, {"calls", "call"})) {
    settings.log = LogLevel::Calls;
  } else {
    return {{"is not a level: write off, error, warn, info or calls"}};
  }
  return {};
}

Complaint check_placeholders(std::string_view rest) {
  const auto is_name = [](char c) {
    return c == '_' || typed::is_digit(c) || (typed::lower(c) >= 'a' && typed::lower(c) <= 'z');
  };
  for (;;) {
    typed::take_while(rest, [](char c) { return c != '%'; });
    if (rest.empty()) return {};
    if (typed::take_first(rest, typed::Spellings{"%h", "%j", "%p", "%%"})) continue;
    if (!rest.starts_with("%q")) {
      return {{"has the unknown pattern ",
               {rest.data(), std::min<size_t>(rest.size(), 2)},
               ": there are %h, %j, %p, %q{VAR} and %%"}};
    }
    if (!typed::take_first(rest, typed::Spellings{"%q{"}) ||
        typed::take_while(rest, is_name).empty() || !rest.starts_with('}')) {
      return {{"has a %q without a variable's name in braces, as in %q{RANK}"}};
    }
  }
}

Complaint read_path(std::string_view value, PathPattern& result) {
  // No shell expands the ~ of a quoted value or of an env file, and nobody wants a folder named ~.
  std::string_view home;
  if (value == "~" || value.starts_with("~/")) {
    home = "%q{HOME}";
    value.remove_prefix(1);
  }
  if (home.size() + value.size() >= result.size()) return {{"is longer than 1023 bytes"}};
  if (std::ranges::any_of(value, [](unsigned char c) { return c < ' '; })) {
    return {{"has a control character in it"}};
  }
  if (auto complaint = check_placeholders(value)) return complaint;
  result = {};
  std::ranges::copy(value, std::ranges::copy(home, result.begin()).out);
  return {};
}

Complaint read_log_file(std::string_view value, Settings& settings) {
  settings.log_file = kDefaults.log_file;
  if (is_one_of(value, {"stderr", "-"})) return {};
  return read_path(value, settings.log_file);
}

struct Variable {
  std::string_view name;
  std::string_view default_value;
  Complaint (*read)(std::string_view value, Settings& settings);
  bool is_path = false;
};

constexpr auto kVariables = std::to_array<Variable>({
    {"CUGUARD_RESERVE", "256M", read_reserve},
    {"CUGUARD_RESCUE", "on", [](auto value, auto& to) { return read_switch(value, to.rescue); }},
    {"CUGUARD_DIR", "cuguard-dumps",
     [](auto value, auto& to) { return read_path(value, to.directory); }, true},
    {"CUGUARD_LOG", "warn", read_log_level},
    {"CUGUARD_LOG_FILE", "stderr", read_log_file, true},
    {"CUGUARD_HANG_AFTER", "120s", read_hang_after},
    {"CUGUARD_RECORD_SIZE", "4M", read_record_size},
    {"CUGUARD_ENABLE", "on", [](auto value, auto& to) { return read_switch(value, to.enable); }},
});

/// `known` is one of our names, so it is short.
size_t edit_distance(std::string_view given, std::string_view known) {
  std::array<size_t, 32> row{};
  std::iota(row.begin(), row.end(), size_t{0});
  for (const char letter : given) {
    size_t diagonal = row[0]++;
    for (size_t i = 1; i <= known.size(); ++i) {
      const size_t replaced = diagonal + (typed::same_letter(letter, known[i - 1]) ? 0 : 1);
      diagonal = row[i];
      row[i] = std::min({replaced, row[i] + 1, row[i - 1] + 1});
    }
  }
  return row[known.size()];
}

/// The name that `given` misspells (RESREVE), extends (RESERVE_MB) or shortens (HANG), if any.
std::string_view likely_name(std::string_view given) {
  const auto contains = [](std::string_view text, std::string_view part) {
    return part.size() >= 3 && !std::ranges::search(text, part, typed::same_letter).empty();
  };
  typed::take_first(given, std::array{kPrefix});
  std::string_view best;
  size_t best_distance = SIZE_MAX;
  for (const Variable& variable : kVariables) {
    std::string_view known = variable.name;
    known.remove_prefix(kPrefix.size());
    size_t distance = edit_distance(given, known);
    if (distance > (known.size() + 1) / 2 || distance > 3) {
      if (!contains(given, known) && !contains(known, given)) continue;
      distance = kMaxPath - known.size();
    }
    if (distance < best_distance) {
      best = variable.name;
      best_distance = distance;
    }
  }
  return best;
}

/// Fills a zeroed buffer with one line: control characters become '?', and a long piece is cut.
class Line {
 public:
  explicit Line(std::span<char> buffer) : room_(buffer.first(buffer.size() - 1)) {}

  Line& add(std::string_view text, size_t most = SIZE_MAX) {
    const bool is_cut = text.size() > most;
    if (is_cut) text.remove_suffix(text.size() - most);
    for (const char c : text) put(static_cast<unsigned char>(c) < ' ' || c == '\x7f' ? '?' : c);
    for (int dot = 0; is_cut && dot < 3; ++dot) put('.');
    return *this;
  }

 private:
  void put(char c) {
    if (room_.empty()) return;
    room_[0] = c;
    room_ = room_.subspan(1);
  }

  std::span<char> room_;
};

constexpr size_t kMostShown = 80;

SettingProblem unknown_name(std::string_view name) {
  SettingProblem problem;
  Line what(problem.what);
  what.add(name, kMostShown).add(" is not a setting");
  if (const std::string_view likely = likely_name(name); !likely.empty()) {
    what.add(" (did you mean ").add(likely).add("?)");
  }
  Line(problem.fallback).add("ignoring it");
  return problem;
}

}  // namespace

SettingProblem apply_setting(Settings& settings, std::string_view name, std::string_view value) {
  if (name == kRunVariable) return {};
  const auto* variable = std::ranges::find(kVariables, name, &Variable::name);
  if (variable == kVariables.end()) return unknown_name(name);

  // Docker's and systemd's env files leave a comment in the value.
  if (!variable->is_path) value = typed::take_while(value, [](char c) { return c != '#'; });
  value = typed::without_spaces_and_quotes(value);
  Settings changed = settings;
  const Complaint complaint =
      variable->read(value.empty() ? variable->default_value : value, changed);
  SettingProblem problem;
  if (!complaint) {
    settings = changed;
    return problem;
  }
  Line what(problem.what);
  what.add(name).add("=").add(value, kMostShown).add(" ");
  for (const std::string_view piece : complaint.pieces) what.add(piece);
  Line(problem.fallback).add("using ").add(variable->default_value);
  return problem;
}

}  // namespace cuguard
