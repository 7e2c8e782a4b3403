#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "analysis/judgement.h"

namespace cuguard::tool {
namespace {

Lines gaps_in(const Process& process, const Judgement& judgement) {
  const bool failed = is_failure(judgement.verdict.cause);
  Lines gaps;
  for (const std::string& damage : process.damage) {
    gaps.push_back(
        fmt::format("{} was read only in part: {}.", base_name(process.source.path), damage));
  }
  for (const auto& [key, value] : process.facts) {
    if (key.starts_with(format::fact::kLacksPrefix) && !value.empty())
      gaps.push_back(value + (value.ends_with('.') ? "" : "."));
  }
  if (process.has_flag(format::kMirrored) && process.state == State::Vanished) {
    gaps.emplace_back("The dump is a periodic copy, and may lack its last five seconds.");
  }
  if (process.has_flag(format::kStacksFull)) {
    gaps.emplace_back(
        "The table of stacks filled, so later calls from new places have none: raise "
        "CUGUARD_RECORD_SIZE.");
  }
  if (failed && process.header.dropped_calls > 0)
    gaps.emplace_back("Some calls could not be recorded.");
  if (process.header.graph_launches > 0)
    gaps.emplace_back(
        "The job replayed CUDA graphs; the calls and collectives inside a replay are not seen.");
  const auto& communicators = process.communicators;
  if (std::ranges::any_of(communicators,
                          [](const auto& each) { return each.untracked != 0 && each.size > 1; })) {
    gaps.emplace_back(
        "The GPU could not be asked which collectives had finished, so a hang may go unseen.");
  }
  if (communicators.empty() && judgement.run->world_size > 1 && process.rank &&
      !process.is_helper) {
    const auto embeds = std::ranges::find_if(process.modules, [](const Module& each) {
      return each.note.library == Library::Nccl && !base_name(each.path).starts_with("libnccl");
    });
    gaps.push_back(embeds != process.modules.end()
                       ? fmt::format("Collectives could not be seen: {} links NCCL statically.",
                                     base_name(embeds->path))
                       : "No collectives were seen. Those of Gloo, MPI and a statically linked "
                         "NCCL are not recorded.");
  }
  const Cause cause = judgement.verdict.cause;
  const bool about_memory = cause == Cause::LibraryOutOfMemory ||
                            cause == Cause::ApplicationOutOfMemory ||
                            cause == Cause::OtherProcessMemory;
  if (about_memory && !process.neighbours.empty()) {
    const format::Visibility visibility = process.neighbours.back().note.visibility;
    if (visibility == format::Visibility::Hidden)
      gaps.emplace_back("A container hides or renumbers the other processes on the GPU.");
    if (visibility == format::Visibility::NoNvml)
      gaps.emplace_back("NVML was not there to tell of other processes on the GPU.");
  }
  return gaps;
}

}  // namespace

Lines gaps_of(const Judgement& judgement) {
  const Run& run = *judgement.run;
  Lines lines;
  if (!run.missing_ranks.empty()) {
    lines.push_back(fmt::format("{} of {} left no dump here.",
                                capitalized(ranks_text(run.missing_ranks)), run.world_size));
  }
  std::map<std::string, Processes> by_text;
  for (const Process* process : run.processes) {
    for (std::string& gap : gaps_in(*process, judgement))
      by_text[std::move(gap)].push_back(process);
  }
  for (const auto& [text, processes] : by_text) {
    lines.push_back(processes.size() == run.processes.size() ? text
                                                             : names_text(processes) + ": " + text);
  }
  return lines;
}

}  // namespace cuguard::tool
