// A job of several ranks that has trained for a while.
#pragma once

#include "process/harness/job.h"

namespace cuguard::test {

using Ranks = std::vector<std::unique_ptr<Child>>;

inline constexpr const char* kTwentySteps = R"(
world = gpu.Communicator("world")
rank = world.rank
for step in range(20):
    world.all_reduce()
world.wait()
)";

/// Starts ranks that train for twenty steps and then run `rest`.
inline Ranks start_training(Job& job, int size, const std::string& rest) {
  job.set("CUGUARD_HANG_AFTER", "1s");
  return job.start_ranks(job.python(kTwentySteps + rest), size);
}

inline std::vector<Outcome> wait_for_all(const Ranks& ranks) {
  std::vector<Outcome> outcomes;
  for (const auto& rank : ranks) outcomes.push_back(rank->wait());
  return outcomes;
}

}  // namespace cuguard::test
