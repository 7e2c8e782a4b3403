#include "render/steps.h"

#include <fmt/core.h>

#include <cmath>

#include "causes/last_step.h"
#include "render/launches.h"

namespace cuguard::tool {
namespace {

/// Beyond what a uint64_t holds, only a damaged dump has numbers.
uint64_t nearest_count(double number) {
  return static_cast<uint64_t>(std::clamp(number + 0.5, 0.0, 1e19));
}
std::string measure_text(double number) { return count_text(nearest_count(number)); }
std::string bytes_text(double bytes) { return size_text(nearest_count(bytes)); }

/// The user's line, and the innermost frame where that lies in a package.
std::string spot_text(const Stack& stack, Symbols& symbols) {
  const std::string own = site_text(stack, symbols, 1);
  const std::string inner = stack.python.empty() ? own : python_site({stack.python[0]}, 1);
  return inner == own ? own : fmt::format("{}, under {}", inner, own);
}

std::string_view measure_id(Measure measure) {
  constexpr std::array kIds = {
      "product-rows", "product-columns", "product-depth",         "product-batch",
      "blocks",       "request-bytes",   "growing-request-bytes", "peak-bytes",
      "live-bytes",   "launches",        "collectives",           "seconds"};
  static_assert(kIds.size() == static_cast<size_t>(Measure::Seconds) + 1);
  return kIds[static_cast<size_t>(measure)];
}

std::string step_difference_text(const Difference& each, std::string_view opening,
                                 Symbols& symbols) {
  const std::string place = at(site_text(each.stack, symbols, 1));
  const std::string now = measure_text(each.now);
  const std::string usual = measure_text(each.usual);
  const std::string earlier = each.now < each.usual
                                  ? fmt::format("Those just before had {} at least.", usual)
                                  : fmt::format("The earlier ones had {} at most.", usual);
  const auto product = [&](std::string_view before, std::string_view after) {
    return fmt::format("{}: its matrix products{} have {}{}{}. {}", opening, place, before, now,
                       after, earlier);
  };
  switch (each.measure) {
    case Measure::ProductRows:
      return product("", " rows");
    case Measure::ProductColumns:
      return product("", " columns");
    case Measure::ProductDepth:
      return product("an inner size of ", "");
    case Measure::ProductBatch:
      return product("a batch of ", "");
    case Measure::Blocks:
      return fmt::format("{}: it launched {}{} with {} blocks. {}", opening,
                         each.kernel.name.empty() ? "a kernel" : kernel_text(each.kernel), place,
                         now, earlier);
    case Measure::Request:
      return fmt::format("{}: it asked for {} at once{}. The largest earlier request was {}.",
                         opening, bytes_text(each.now), place, bytes_text(each.usual));
    case Measure::Growth:
      return fmt::format(
          "One request grew {} times in a row, from {} to {}{}.", count_text(each.times),
          bytes_text(each.usual), bytes_text(each.now),
          each.stack.python.empty() ? place : "," + at(spot_text(each.stack, symbols)));
    case Measure::Peak:
      return fmt::format("{}: live memory reached {}. The earlier steps peaked at {}.", opening,
                         bytes_text(each.now), bytes_text(each.usual));
    case Measure::Live:
      return fmt::format("The last step began with {} alive, and step {} with {}.",
                         bytes_text(each.now), count_text(each.times), bytes_text(each.usual));
    case Measure::Launches:
    case Measure::Collectives:
      return fmt::format("{}: it has made {} {}. The earlier ones made about {}.", opening, now,
                         measure_id(each.measure), usual);
    case Measure::Seconds:
      break;  // The step's own sentence has both times.
  }
  return {};
}

std::string clock_reason_text(uint32_t reasons) {
  constexpr uint32_t kPowerCap = 0x4 | 0x80;
  constexpr uint32_t kHeat = 0x20 | 0x40;
  constexpr uint32_t kHardware = 0x8;
  if ((reasons & kHeat) != 0) return ", for heat";
  if ((reasons & kPowerCap) != 0) return ", for its limit on power";
  return (reasons & kHardware) != 0 ? ", slowed by its hardware" : "";
}

void add_slowdown(std::vector<ShownDifference>& all, const Slowdown& slowdown, Symbols& symbols) {
  const auto& [from, before, after, line] = slowdown;
  const size_t first = all.size();
  const auto add = [&](std::string_view what, double usual, double now, const std::string& text) {
    // Samples are no more exact than this.
    const auto rough = [](double value) { return std::stod(fmt::format("{:.4g}", value)); };
    all.push_back({.what = what, .usual = rough(usual), .now = rough(now)});
    all[first].text += (all[first].text.empty() ? "" : " ") + text;
  };
  add("step-seconds", before.seconds, after.seconds,
      fmt::format("The job has been slower from about step {} on: a step took {}, and then {}.",
                  count_text(from), duration_text(before.seconds), duration_text(after.seconds)));
  if (line) {
    const std::string place = spot_text(line->stack, symbols);
    add("line-seconds", line->seconds_before, line->seconds_after,
        fmt::format("About {} of a step now goes to {}, which took {} before.",
                    duration_text(line->seconds_after), place,
                    line->seconds_before > 0 ? duration_text(line->seconds_before) : "little"));
    all.back().site = all[first].site = site_text(line->stack, symbols, 1);
  }
  if (slowdown.makes_more_launches()) {
    add("step-launches", before.launches, after.launches,
        fmt::format("Its launches rose from {} to {} in a step.", measure_text(before.launches),
                    measure_text(after.launches)));
  }
  if (before.card && after.card) {
    add("clock-mhz", before.card->mhz, after.card->mhz,
        slowdown.has_lower_clock()
            ? fmt::format("The card's clock fell from {} to {} MHz{},",
                          measure_text(before.card->mhz), measure_text(after.card->mhz),
                          clock_reason_text(after.card->reasons))
            : fmt::format("The card's clock did not fall ({} MHz),",
                          measure_text(after.card->mhz)));
    add("busy-percent", before.card->busy_percent, after.card->busy_percent,
        fmt::format("and it was busy {:.0f}% of the time, against {:.0f}% before.",
                    after.card->busy_percent, before.card->busy_percent));
  }
  if (slowdown.is_throttled()) {
    add("throttled-share", before.throttled_share, after.throttled_share,
        fmt::format("The cgroup's CPU quota held it back for {} in each step, against {} before.",
                    duration_text(after.throttled_share * after.seconds),
                    duration_text(before.throttled_share * before.seconds)));
  }
}

std::string step_text(const LastStep& last, const Finding& verdict, const Run& run,
                      const std::string& site) {
  const Steps& steps = last.steps;
  // Without backward passes, only the line can tell a reader what was counted.
  const std::string number =
      count_text(steps.number) +
      (steps.kind == format::LoopKind::Training || site.empty() ? "" : " of the loop at " + site);
  const bool is_named = last.process != verdict.blame.process && run.processes.size() > 1;
  const std::string who = is_named ? capitalized(short_name(*last.process)) : "The job";
  const std::string usual =
      fmt::format(" A step usually takes {}.", duration_text(steps.usual_seconds));
  if (!is_failure(verdict.cause)) {
    const bool is_running = last.process->state == State::Running;
    return fmt::format("{} {} to step {}.{}", who, is_running ? "has come" : "came", number,
                       steps.number > 2 ? usual : "");
  }
  const std::string subject = is_named ? who : "This";
  if (last.later_steps != 0) {
    return fmt::format("{} was in step {}, or up to {} later: the host had run ahead of the GPU.",
                       subject, number, counted(last.later_steps, "step"));
  }
  if (std::ranges::count(last.differences, Measure::Seconds, &Difference::measure) != 0) {
    return fmt::format("{} was in step {}, {} after it began.{}", subject, number,
                       duration_text(steps.lasted_seconds), usual);
  }
  constexpr std::array kPositions = {"in", "at the start of", "at or after the end of", "after"};
  return fmt::format("{} was {} step {}.{}", subject,
                     kPositions[static_cast<size_t>(last.position)], number,
                     steps.number > 2 ? usual : "");
}

}  // namespace

void add_steps(Finding& verdict, const LastStep& last, const Run& run, Symbols& symbols) {
  const Steps& steps = last.steps;
  const bool has_left = last.position == StepPosition::Outside;
  const std::string site = site_text(steps.scope, symbols, 1);
  verdict.step = {steps.number, steps.usual_seconds, steps.lasted_seconds, has_left,
                  step_text(last, verdict, run, site)};
  const char* opening = has_left ? "Different since then" : "Different in this step";
  for (const Difference& each : last.differences) {
    const bool is_told =
        last.is_about_memory && each.measure >= Measure::Growth && each.measure <= Measure::Live;
    verdict.differences.push_back({each.against, measure_id(each.measure),
                                   site_text(each.stack, symbols, 1), each.usual, each.now,
                                   is_told ? "" : step_difference_text(each, opening, symbols)});
  }
  if (last.slowdown) add_slowdown(verdict.differences, *last.slowdown, symbols);
}

Lines step_lines(const Finding& finding) {
  constexpr size_t kMostLines = 3;
  Lines lines;
  if (finding.step) lines.push_back(finding.step->text);
  for (const ShownDifference& each : finding.differences) {
    if (!each.text.empty() && lines.size() < kMostLines) lines.push_back(each.text);
  }
  return lines;
}

std::string_view against_id(Against against) {
  constexpr std::array kIds = {"earlier-steps", "other-ranks", "start", "run-before"};
  return kIds[static_cast<size_t>(against)];
}

}  // namespace cuguard::tool
