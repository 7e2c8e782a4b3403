// Names a launch. When a launcher starts one `cuguard run` for each rank, all of them have to
// arrive at the same name without talking to each other.
#pragma once

#include <functional>
#include <string>

namespace cuguard::cli {

struct RunIdentity {
  std::string id;          ///< For CUGUARD_RUN_ID.
  bool has_peers = false;  ///< Other `cuguard run`s belong to this launch.
  bool is_first = true;    ///< Rank 0, or alone.
};

/// `variable` gives a variable's value, or an empty text.
RunIdentity identify_run(const std::function<std::string(const char*)>& variable);

/// The time and a random number, such as "20260309-133610-9f3c21".
std::string fresh_run_id();

}  // namespace cuguard::cli
