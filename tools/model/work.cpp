#include "model/work.h"

#include "model/progress_limits.h"

namespace cuguard::tool {
namespace {

using namespace progress_limits;
using Counter = uint64_t format::TaskNote::*;

double rate_of(const Survey& survey, double sum) {
  return sum / std::max(seconds(survey.note.window), 1e-3);
}

/// The sum of a counter over all tasks, if it comes to that rate.
std::optional<Work> find_flow(const Survey& survey, Basis basis, Counter counter, uint64_t ended,
                              double least_rate) {
  double sum = static_cast<double>(ended) + static_cast<double>(survey.gpu_thread.note.*counter);
  for (const Task& task : survey.others) {
    // A worker reads much as it starts, also one that then finds nothing to do.
    if (!task.has(format::kForked) || task.note.samples > kTellingSamples)
      sum += static_cast<double>(task.note.*counter);
  }
  if (rate_of(survey, sum) <= least_rate) return std::nullopt;
  const auto does_most = [&](const Task& each) {
    return static_cast<double>(each.note.*counter) > sum / 2;
  };
  return Work{basis, survey.those(does_most), rate_of(survey, sum)};
}

bool reaches_new_code(const Task& task, uint32_t least_samples) {
  return task.note.new_samples >= least_samples &&
         task.note.new_samples >= kNewCodeShare * task.note.active_samples;
}

}  // namespace

std::optional<Work> find_work(const Survey& survey) {
  const Task& lead = survey.gpu_thread;
  if (auto work = find_flow(survey, Basis::Bytes, &format::TaskNote::bytes, survey.note.ended_bytes,
                            kBytesRate))
    return work;
  if (reaches_new_code(lead, lead.has(format::kMoved) ? 1 : kTellingSamples))
    return Work{Basis::NewCode};
  auto workers =
      survey.those([](const Task& each) { return reaches_new_code(each, kTellingSamples); });
  if (!workers.empty()) return Work{Basis::NewCode, workers};

  workers = survey.those([&](const Task& each) {
    // A Python program's fork shows no frames while it starts and ends.
    const bool is_python =
        each.has(format::kIsPython) || (lead.has(format::kIsPython) && each.has(format::kForked) &&
                                        each.note.thread == each.note.pid);
    return each.computes && !is_python;
  });
  if (!workers.empty() || rate_of(survey, seconds(survey.note.ended_cpu_time)) > kProcessorShare)
    return Work{Basis::NativeWork, workers};
  return find_flow(survey, Basis::Memory, &format::TaskNote::grown_bytes, 0,
                   kGrowthRate + rate_of(survey, kHugePage));
}

bool services_move_bytes(const Survey& survey) {
  return rate_of(survey, survey.service_bytes) > kBytesRate;
}

}  // namespace cuguard::tool
