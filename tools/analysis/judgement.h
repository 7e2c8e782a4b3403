// All that is concluded about one run: the first cause across its ranks, and the rest.
#pragma once

#include "analysis/advice.h"
#include "analysis/fates.h"

namespace cuguard::tool {

struct Judgement {
  const Run* run = nullptr;
  Finding verdict;
  /// Behind the verdict, when one process's failure is the cause.
  std::optional<Diagnosis> diagnosis;
  std::vector<Group> groups;
  Fates fates;
  Processes witnesses;  ///< Whose stacks show the cause; the first is the one to look at.
  Advice advice;

  Judgement() = default;
  Judgement(Judgement&&) = default;  // `fates` points into `groups`, so there is no copy.
  Judgement& operator=(Judgement&&) = default;
};

Judgement judge_run(const Run& run, Symbols& symbols);

/// What the verdict's cause brought about, with ranks that fared alike on one line.
Lines consequences_of(const Judgement& judgement);
/// What the job survived, and what is amiss besides.
std::vector<Finding> findings_of(const Judgement& judgement, Symbols& symbols);
/// What the record lacks.
Lines gaps_of(const Judgement& judgement);

}  // namespace cuguard::tool
