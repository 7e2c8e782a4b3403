#include "model/memory_use.h"

#include <algorithm>
#include <cmath>
#include <map>

#include "knowledge/signs.h"
#include "model/frames.h"

namespace cuguard::tool {
namespace {

/// Requests of random sizes set about ln(n) records in n tries, so never this many.
constexpr size_t kRisesBeyondChance = 16;
/// So many show a habit if they are alike.
constexpr size_t kLeastEvenRises = 5;
/// The layers of one pass share a stack too, and each may be larger than the last.
constexpr size_t kMostWideningLayers = 64;
/// A rise of more than this many times the others is a jump.
constexpr double kJump = 3;
/// A line has stopped rising once it has missed this many turns.
constexpr double kMissedTurns = 8;
/// The first steps also make the optimizer's state and the libraries' buffers.
constexpr uint64_t kWarmUpSteps = 2;
constexpr size_t kLeastGrowingSteps = 4;

struct Height {
  double time;
  double bytes;
};

/// Whether the last rises are within a factor of two of each other, as `scale` measures them.
bool rises_evenly(std::span<const Height> heights, double (*scale)(double)) {
  std::vector<double> rises;
  for (size_t index = heights.size() - kLeastEvenRises; index < heights.size(); ++index)
    rises.push_back(scale(heights[index].bytes) - scale(heights[index - 1].bytes));
  return std::ranges::max(rises) <= 2 * std::ranges::min(rises);
}

/// The failing request first waits for the GPU's backlog, and for a flush.
bool has_stopped(double last_rise, double turn, double now) {
  constexpr double kLongestFlush = 10;
  return now - last_rise > kMissedTurns * turn + kLongestFlush;
}

bool keeps_rising(std::span<const Height> heights, double until) {
  const size_t rises = heights.size() - 1;
  if (rises < kLeastEvenRises || heights.back().bytes < 1.5 * heights[0].bytes) return false;
  const Height& last = heights.back();
  const double turn = (last.time - heights[rises - kLeastEvenRises].time) / kLeastEvenRises;
  if (has_stopped(last.time, turn, until)) return false;
  if (rises < kRisesBeyondChance) {
    return rises_evenly(heights, [](double bytes) { return bytes; }) ||
           rises_evenly(heights, [](double bytes) { return std::log(bytes); });
  }
  double largest = 0;
  for (size_t index = 1; index < rises; ++index)
    largest = std::max(largest, heights[index].bytes - heights[index - 1].bytes);
  return last.bytes - heights[rises - 1].bytes <= kJump * largest;
}

bool may_be_layers(const MemoryUse& use, uint32_t python_stack, size_t rises) {
  return rises < kMostWideningLayers && shows("forward-pass"_sign, use.frames(python_stack));
}

/// A cache has no block for a request that is larger than all before it, so the driver sees each.
std::optional<RisingRequest> rising_in_calls(const MemoryUse& use) {
  const Process& process = use.record.process();
  std::vector<Call> calls;
  use.record.each_call(format::SectionKind::RareCalls, [&](const Call& call) {
    if ((call.flags & format::kApplication) != 0 && call.device == use.device.ordinal &&
        seconds(call.time) <= use.time)
      calls.push_back(call);
  });
  std::ranges::sort(calls, {}, &Call::time);
  std::map<std::pair<uint32_t, uint32_t>, std::vector<Height>> lines;
  for (const Call& call : calls) {
    const auto bytes = static_cast<double>(process.argument(call, "bytes").value_or(0));
    auto& heights = lines[{call.python_stack != 0 ? 0 : call.native_stack, call.python_stack}];
    if (bytes > (heights.empty() ? 0 : heights.back().bytes))
      heights.push_back({seconds(call.time), std::min(bytes, 1e19)});
  }
  std::optional<RisingRequest> found;
  for (const auto& [stacks, heights] : lines) {
    if (heights.empty() || !keeps_rising(heights, use.time)) continue;
    const auto bytes = static_cast<uint64_t>(heights.back().bytes);
    if (found && found->bytes >= bytes) continue;
    if (may_be_layers(use, stacks.second, heights.size() - 1)) continue;
    found = {stacks.first, stacks.second, static_cast<uint64_t>(heights[0].bytes), bytes,
             heights.size() - 1};
  }
  return found;
}

/// For an allocator that asks the driver for pieces of one size.
std::optional<RisingRequest> rising_in_lines(const MemoryUse& use) {
  for (const format::LineNote& line : use.lines) {
    if (line.rises < kRisesBeyondChance || line.most_bytes / 2 < line.first_bytes) continue;
    const double turn = seconds(less(line.rise_time, line.first_time) / line.rises);
    if (!has_stopped(seconds(line.rise_time), turn, use.time) &&
        !may_be_layers(use, line.python_stack, line.rises))
      return RisingRequest{0, line.python_stack, line.first_bytes, line.most_bytes, line.rises};
  }
  return std::nullopt;
}

struct MadeAt {
  const format::LineNote* line;
  std::vector<PythonFrame> frames;
};

void add_oldest(Holdings& holdings, std::span<const MadeAt> lines, double start) {
  struct Group {
    Site site;
    KeptMemory kept;
    bool reads_checkpoint;
  };
  std::vector<Group> groups;
  for (const auto& [line, frames] : lines) {
    if (seconds(std::max(line->first_time, line->last_time)) >= start) continue;
    holdings.since_start += line->live_bytes;
    const Site site = site_of(frames);
    if (const auto group = std::ranges::find(groups, site, &Group::site); group != groups.end()) {
      group->kept.bytes += line->live_bytes;
      group->kept.count += line->live_count;
    } else {
      groups.push_back({site, kept_by(*line), shows("reads-a-checkpoint"_sign, frames)});
    }
  }
  std::ranges::stable_sort(groups, std::greater(), [](auto& group) { return group.kept.bytes; });
  for (const Group& group : groups) {
    holdings.oldest.push_back(group.kept);
    // Where nothing else is that old, what was read is the model itself.
    const uint64_t others = holdings.since_start - group.kept.bytes;
    if (group.reads_checkpoint && !holdings.checkpoint && others >= group.kept.bytes / 8)
      holdings.checkpoint = group.kept;
  }
}

}  // namespace

MemoryUse memory_use(Record& record, const Device& device, double since, double time,
                     double until) {
  MemoryUse use{record, device, time};
  for (const auto& each : record.notes<format::DemandNote>()) {
    if (each.note.device != device.ordinal || each.time < since || each.time > until ||
        each.note.reason == format::DemandReason::Warning)
      continue;
    use.demand = each.note;
    use.time = each.time;
  }
  for (const auto& each : record.notes<format::LineNote>()) {
    if (use.demand && each.note.incident == use.demand->incident) use.lines.push_back(each.note);
  }
  std::ranges::stable_sort(use.lines, std::greater(), &format::LineNote::live_bytes);
  use.curve = record.curve();
  std::erase_if(use.curve, [&](const auto& each) { return each.device != device.ordinal; });
  use.steps = find_steps(record, use.time);
  return use;
}

std::optional<RisingRequest> rising_request(const MemoryUse& use) {
  const auto found = rising_in_calls(use);
  return found ? found : rising_in_lines(use);
}

std::optional<StepGrowth> growth_by_step(const MemoryUse& use, uint64_t format::Step::*level) {
  if (!use.steps) return std::nullopt;
  std::vector<format::Step> steps = use.steps->earlier;
  // The step under way has a start, and no peak yet.
  if (level != &format::Step::peak_bytes) steps.push_back(use.steps->current);
  std::erase_if(steps, [&](auto& step) { return step.number <= kWarmUpSteps || step.*level == 0; });
  // From the end, for as long as three in four have added to it.
  size_t first = steps.size();
  size_t rises = 0;
  for (size_t index = steps.size(); index-- > 1;) {
    if (steps[index].*level <= steps[index - 1].*level) continue;
    if (4 * ++rises >= 3 * (steps.size() - index)) first = index - 1;
  }
  if (steps.size() - first < kLeastGrowingSteps) return std::nullopt;
  const format::Step& from = steps[first];
  const format::Step& middle = steps[(first + steps.size() - 1) / 2];
  const format::Step& to = steps.back();
  const uint64_t bytes = less(to.*level, from.*level);
  // One jump among small rises is no growth by step. Old entries stand for more steps than new
  // ones.
  const auto rate = [&](const format::Step& start, const format::Step& end) {
    return less(end.*level, start.*level) / std::max<uint64_t>(end.number - start.number, 1);
  };
  const auto [slower, faster] = std::minmax({rate(from, middle), rate(middle, to)});
  if (bytes == 0 || slower < faster / 4) return std::nullopt;
  return StepGrowth{{from.start, less(to.start, from.start), from.*level, bytes, false},
                    std::max<uint64_t>(to.number - from.number, 1)};
}

Holdings holdings_of(const MemoryUse& use) {
  if (!use.demand) return {};
  Holdings holdings{.live = use.demand->live_bytes};
  std::vector<MadeAt> others;
  double first_pass = kNever;
  for (const format::LineNote& line : use.lines) {
    std::vector<PythonFrame> frames = use.frames(line.python_stack);
    if (shows("backward-pass"_sign, frames)) {
      holdings.of_backward += line.live_bytes;
    } else if (shows("forward-pass"_sign, frames)) {
      holdings.activations += line.live_bytes;
      holdings.is_recomputed |= shows("recomputation"_sign, frames);
      holdings.is_of_hugging_face |= shows("model-of-hugging-face"_sign, frames);
    } else if (shows("optimizer-step"_sign, frames)) {
      holdings.of_optimizer += line.live_bytes;
    } else {
      others.push_back({&line, std::move(frames)});
      continue;
    }
    first_pass = std::min(first_pass, seconds(line.first_time));
  }
  const double start = use.steps ? use.steps->first_start : first_pass;
  if (start < kNever) add_oldest(holdings, others, start);
  return holdings;
}

}  // namespace cuguard::tool
