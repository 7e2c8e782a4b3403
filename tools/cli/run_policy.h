// What `cuguard run` is told to do about a failure or a hang.
#pragma once

#include <chrono>

#include "cli/command.h"
#include "cuguard/settings.h"

namespace cuguard::cli {

/// The status of a job that was ended because it hung, as `timeout` has it.
inline constexpr int kHangStatus = 124;

struct RunPolicy {
  std::optional<std::chrono::duration<double>> end_hang_after;
  std::optional<std::string> on_failure;
  std::optional<int> stop_status;
};

/// The same, as it was typed.
struct PolicyOptions {
  std::optional<std::string> end_hang_after;
  std::optional<std::string> on_failure;
  std::optional<std::string> stop_status;

  std::vector<Option> options();
  /// Adds a line to `problems` for each bad value.
  RunPolicy check(const Settings& settings, std::vector<std::string>& problems) const;
};

}  // namespace cuguard::cli
