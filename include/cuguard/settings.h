// The CUGUARD_* variables, read as people type them. Nothing here allocates, so that the shim can
// read them while it loads.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <string_view>

namespace cuguard {

enum class LogLevel : uint8_t { Off, Error, Warn, Info, Calls };

inline constexpr size_t kMaxPath = 1024;
using PathPattern = std::array<char, kMaxPath>;

struct Settings {
  bool enable = true;
  bool rescue = true;
  LogLevel log = LogLevel::Warn;
  uint32_t reserve_ppm = 0;  ///< A percentage, in millionths of the card; reserve_bytes is then 0.
  uint64_t reserve_bytes = uint64_t{256} << 20U;
  uint64_t hang_after_ns = 120'000'000'000;  ///< 0 turns the watch off.
  uint64_t record_size = uint64_t{4} << 20U;
  PathPattern directory = {"cuguard-dumps"};
  PathPattern log_file = {};  ///< Empty for stderr.
};

inline constexpr uint64_t kLeastRecordSize = uint64_t{1} << 20U;
inline constexpr uint64_t kMostRecordSize = uint64_t{1} << 30U;
/// Set by `cuguard run`, so that the processes of one launch are known as one run.
inline constexpr std::string_view kRunVariable = "CUGUARD_RUN_ID";

/// What is wrong with one variable. Empty when nothing is.
struct SettingProblem {
  std::array<char, 320> what{};     ///< "CUGUARD_RESERVE=512 has no unit: write 512M"
  std::array<char, 64> fallback{};  ///< "using 256M", or "ignoring it"
  explicit operator bool() const { return what[0] != '\0'; }
};

/// Applies one variable, whose name starts with CUGUARD_. A bad one leaves `settings` as it was.
SettingProblem apply_setting(Settings& settings, std::string_view name, std::string_view value);

struct PatternValues {
  std::string_view host;
  std::string_view job_id;
  uint32_t pid;
  const char* const* environment;  ///< For %q{VAR}; ends with a null pointer.
};

/// Expands %h, %j, %p, %q{VAR} and %% in a pattern that apply_setting accepted. False when the
/// result does not fit. Signal-safe: it calls nothing but memcpy, memcmp, memchr and strlen.
bool expand_pattern(const PathPattern& pattern, const PatternValues& values, PathPattern& result);

/// The value of the first variable that is set of SLURM_JOB_ID, PBS_JOBID, LSB_JOBID, JOB_ID and
/// TORCHELASTIC_RUN_ID (unless "none"); empty when none is. Signal-safe, like expand_pattern.
std::string_view job_id(const char* const* environment);

}  // namespace cuguard
