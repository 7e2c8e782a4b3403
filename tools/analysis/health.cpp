#include "analysis/health.h"

#include <fmt/core.h>

#include <algorithm>

#include "analysis/activity.h"
#include "analysis/describe.h"
#include "analysis/ledger.h"
#include "analysis/waits.h"

namespace cuguard::tool {
namespace {

std::string state_text(const Run& run) {
  const auto count = [&](auto wanted) {
    return static_cast<uint64_t>(std::ranges::count_if(run.processes, wanted));
  };
  // A launcher leaves a dump when it asks how many GPUs there are.
  const auto counts = [&](const Process* each) { return !run.launchers.contains(each); };
  const std::string duration = duration_text(run.end_unix - run.start_unix);
  if (run.running) {
    return fmt::format("the job is running: {}, {} so far",
                       counted(count([&](const Process* each) {
                                 return each->state == State::Running && counts(each);
                               }),
                               "process"),
                       duration);
  }
  const uint64_t finished =
      count([&](const Process* each) { return !each->died() && counts(each); });
  const bool replaced =
      count([](const Process* each) { return each->state == State::Replaced; }) > 0;
  return fmt::format("the job finished after {}: {} {}", duration, counted(finished, "process"),
                     replaced ? "exited 0 or became another program" : "exited 0");
}

/// A job can hang where nothing is recorded, as in Gloo or a loader: say so when it has gone quiet.
std::string silence_text(const Run& run, Symbols& symbols) {
  for (const Process* process : run.processes) {
    if (process->state != State::Running || process->is_helper || process->devices.empty())
      continue;
    Record record(*process);
    const std::vector<Call> last = record.last_calls(1);
    const double quiet = last.empty() ? 0 : process->last_alive - seconds(last[0].time);
    if (quiet < hang_limit(*process) || process->header.graph_launches > 0) return {};
    return fmt::format("{} has made no recorded call for {}, so its progress is not known. {}",
                       capitalized(short_name(*process)), duration_text(quiet),
                       whereabouts(record, symbols).sentence());
  }
  return {};
}

void add_memory(Finding& finding, const Run& run, const Advice& advice) {
  if (const auto& user = advice.tightest) {
    const format::Device& entry = user->device->entry;
    finding.add(fmt::format(
        "The least free GPU memory was {} of {}, on {}{}, {} into the run.",
        size_text(entry.least_free_bytes), size_text(entry.total_bytes), device_text(*user->device),
        run.processes.size() > 1 ? " of " + short_name(*user->process) : "",
        duration_text(user->process->shared_time(seconds(entry.least_free_time)) -
                      run.start_unix)));
  }
  if (run.cards.empty()) return finding.add("No GPU memory was used.");
  const std::string flushes =
      advice.flushes == 0 ? "never made the framework flush its cache"
                          : "made the framework flush its cache " + counted(advice.flushes, "time");
  finding.add(fmt::format("NVIDIA's libraries took at most {} of a card. The reserve{}.",
                          size_text(advice.libraries_peak),
                          advice.current_reserve == 0
                              ? " was off"
                              : " of " + size_text(advice.current_reserve) + " " + flushes));
}

}  // namespace

std::optional<Finding> explain_rescues(const Run& run, const Advice& advice, Symbols& symbols) {
  if (advice.rescues == 0) return std::nullopt;
  Finding finding{.cause = Cause::Rescued};
  finding.summary =
      fmt::format("{} ran out of GPU memory, and cuguard rescued {}",
                  counted(advice.rescues, "call"), advice.rescues == 1 ? "it" : "them");
  finding.remedy = reserve_remedy(advice) + ", and the job needs no rescue.";
  for (const Process* process : run.processes) {
    const auto first = std::ranges::find(process->rescues, format::RescueOutcome::Rescued,
                                         [](const Rescue& each) { return each.note.outcome; });
    if (first == process->rescues.end()) continue;
    const format::RescueNote& note = first->note;
    Record record(*process);
    const Stack stack = record.stack(note.native_stack, note.python_stack);
    const std::string outer = note.outer_function == 0 || note.outer_function == note.function
                                  ? ""
                                  : " inside " + process->function(note.outer_function).name;
    finding.add(fmt::format("{}{}{} failed with {} free{}", advice.rescues > 1 ? "First, " : "",
                            process->function(note.function).name, outer,
                            size_text(note.free_before_bytes),
                            run.processes.size() > 1 ? ", on " + short_name(*process) : ""));
    finding.site = site_text(stack, symbols, 1);
    if (!finding.site.empty()) finding.add("at " + site_text(stack, symbols));
    finding.add(fmt::format("The rescue {}; {} had held {}.", rescue_text(*first),
                            framework_name(*process, note.device),
                            size_text(note.application_bytes)));
    break;
  }
  return finding;
}

Finding explain_health(const Run& run, const Advice& advice, Symbols& symbols) {
  if (auto rescued = explain_rescues(run, advice, symbols)) {
    rescued->add(capitalized(state_text(run)) + ".");
    add_memory(*rescued, run, advice);
    return *rescued;
  }
  Finding finding{.cause = Cause::Healthy, .summary = state_text(run)};
  finding.add(silence_text(run, symbols));
  add_memory(finding, run, advice);
  if (run.cards.empty()) {
    finding.remedy = "none needed.";
  } else if (advice.libraries_peak + advice.libraries_peak / 8 < advice.current_reserve) {
    finding.remedy = fmt::format("none needed. CUGUARD_RESERVE={} is enough for this job.",
                                 setting_text(std::min(advice.reserve, advice.current_reserve)));
  } else {
    finding.remedy = "none needed now. For its libraries to be safe on a full card, " +
                     reserve_remedy(advice) + ".";
  }
  return finding;
}

}  // namespace cuguard::tool
