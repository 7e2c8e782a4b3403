#include "causes/history.h"

#include <algorithm>

namespace cuguard::tool {

size_t History::recurrences() const {
  const PastVerdict& own = verdicts[explained];
  return std::ranges::count_if(verdicts, [&](const PastVerdict& each) {
    return each.cause == own.cause && each.blame.site == own.blame.site;
  });
}

std::vector<Occurrence> History::earlier_failures(const std::vector<Occurrence>& saved,
                                                  const Dumps& dumps) const {
  std::vector<Occurrence> earlier;
  for (const PastVerdict& each : std::span(verdicts).first(explained)) {
    if (is_failure(each.cause)) earlier.push_back(each.occurrence);
  }
  std::set<uint64_t> known;
  for (const Process& process : dumps.processes) known.insert(process.header.start_unix_ns);
  for (const Occurrence& each : saved) {
    if (each.start_unix_ns < verdicts[explained].occurrence.start_unix_ns &&
        known.insert(each.start_unix_ns).second) {
      earlier.push_back(each);
    }
  }
  std::ranges::stable_sort(earlier, {}, &Occurrence::start_unix_ns);
  if (earlier.size() > kMostEarlierFailures)
    earlier.erase(earlier.begin(), earlier.end() - kMostEarlierFailures);
  return earlier;
}

History judge_runs(const std::vector<Run>& runs, std::optional<size_t> asked, const Dumps& dumps,
                   Symbols& symbols) {
  std::vector<PastVerdict> verdicts;
  std::optional<Judgement> kept;
  size_t explained = 0;
  for (size_t index = 0; index < runs.size(); ++index) {
    Judgement next = judge_run(runs[index], dumps, symbols);
    const Conclusion& verdict = next.verdict;
    verdicts.push_back({verdict.cause, verdict.detail, verdict.confidence, verdict.blame,
                        occurrence_of(verdict, next)});
    if (asked ? index != *asked
              : kept && is_failure(kept->verdict.cause) && !is_failure(verdict.cause))
      continue;
    explained = index;
    kept = std::move(next);
  }
  return {std::move(verdicts), explained, std::move(kept.value())};
}

}  // namespace cuguard::tool
