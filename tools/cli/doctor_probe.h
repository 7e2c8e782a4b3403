// A tiny CUDA job, which is this executable started again with the shim preloaded.
#pragma once

#include <map>
#include <string>

namespace cuguard::cli {

struct ProbeResult {
  int wait_status = 0;
  /// `shim`: loaded. `driver`: why there is none. `call`: the driver call that failed, and how.
  std::map<std::string, std::string> findings;
};

/// Runs the probe in this process's environment.
ProbeResult run_probe();

bool is_probe();
/// The probe's main function.
int probe();

}  // namespace cuguard::cli
