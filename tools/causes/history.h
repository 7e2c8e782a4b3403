// The verdicts on all the runs in a folder, and what recurs among them.
#pragma once

#include "causes/action.h"

namespace cuguard::tool {

/// A failure is compared with this many before it, so that an old one stops counting, and so that
/// `cuguard run` has little to read.
inline constexpr size_t kMostEarlierFailures = 16;

/// What is kept of the verdict on each run.
struct PastVerdict {
  Cause cause;
  std::string_view detail;
  Confidence confidence;
  Blame blame;
  Occurrence occurrence;
};

struct History {
  std::vector<PastVerdict> verdicts;  ///< One for each run, oldest first.
  size_t explained = 0;
  Judgement judgement;  ///< On that run.

  /// The runs with the explained one's cause at its line, that one included.
  size_t recurrences() const;
  /// The failures that count for the explained run, oldest first. `saved` may add some whose dumps
  /// were not read.
  std::vector<Occurrence> earlier_failures(const std::vector<Occurrence>& saved,
                                           const Dumps& dumps) const;
};

/// Explains the run at `asked`; or else the newest that failed; or else the newest. There must be
/// one.
History judge_runs(const std::vector<Run>& runs, std::optional<size_t> asked, const Dumps& dumps,
                   Symbols& symbols);

}  // namespace cuguard::tool
