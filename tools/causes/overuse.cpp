#include "causes/overuse.h"

#include <algorithm>
#include <cmath>
#include <cstdlib>

#include "model/frames.h"

namespace cuguard::tool {
namespace {

using format::Sample;

/// Less than these shares of the card is what any job has, and no reason for anything.
constexpr uint64_t kLeakShare = 64;
constexpr uint64_t kIdleShare = 50;
constexpr uint64_t kRoomShare = 25;
constexpr uint64_t kFrameworkShare = 8;
/// A spike needs this share more than the steps before it.
constexpr uint64_t kSpikeShare = 8;
/// Of the card, for JAX's arena.
constexpr double kUsualFraction = 0.75;
/// A job that fills the card on purpose does so faster than this, also piece by piece.
constexpr double kLeastGrowthWithoutSteps = 3;
/// One pass through a model's layers also grows evenly, but hardly for longer than this.
constexpr double kLongestPass = 10;
/// A step that outgrows the one before by more than so many usual rises is a spike.
constexpr uint64_t kMostUsualRises = 4;
/// From the framework's giving up to the exception's end.
constexpr double kUntilUncaught = 60;

uint64_t nanoseconds(double time) {
  return static_cast<uint64_t>(std::clamp(time, 0.0, 1e9) * 1e9);
}

/// The memory of the device that ran out, beside the case.
struct Inside : MemoryUse {
  const Case& c;
  const Shortage& shortage;
  const Ledger& ledger;
};

Inside look_inside(const Case& c, const Shortage& shortage) {
  const Ledger& ledger = *shortage.ledger;
  const double time = c.failure != nullptr ? c.failure->time : c.death.onset;
  const double since = c.failure != nullptr ? seconds(c.call().time) : time - kUntilUncaught;
  return {memory_use(c.record, *ledger.device, since, time, c.death.end), c, shortage, ledger};
}

/// It is the request that failed, or so large that the other was only the last straw.
std::optional<GrowingRequest> find_growing_request(const Inside& in) {
  auto request = rising_request(in);
  if (!request || request->bytes < in.shortage.requested / 2) return std::nullopt;
  const Call* call = in.c.failure != nullptr ? &in.c.call() : nullptr;
  const uint32_t asking = call != nullptr ? call->python_stack
                          : in.demand     ? in.demand->python_stack
                                          : 0;
  const bool has_failed = request->python_stack != 0
                              ? request->python_stack == asking
                              : call != nullptr && request->native_stack == call->native_stack;
  const auto line =
      std::ranges::find(in.lines, request->python_stack, &format::LineNote::python_stack);
  const bool is_gone = in.demand && line == in.lines.end();
  if (!has_failed && (is_gone || request->bytes < in.ledger.total / kFrameworkShare))
    return std::nullopt;
  if (has_failed) request->bytes = std::max(request->bytes, in.shortage.requested);
  return GrowingRequest{*request};
}

/// `least` is how many turns, and live tensors, show a habit.
void add_growing_lines(Leak& leak, const Inside& in, uint64_t least) {
  const Growth& growth = leak.growth;
  const uint64_t lately = growth.start_time + growth.duration / 4 * (least < kLeastSteps ? 2 : 3);
  for (const format::LineNote& line : in.lines) {
    const bool in_steps = line.runs >= least && line.last_time >= lately;
    // A loop with one allocating line is a single run of it.
    const bool alone = line.runs < least && line.python_stack == in.demand->python_stack;
    if (line.live_count < least || (!in_steps && !alone)) continue;
    if (leak.kept.count == 0) leak.kept = kept_by(line);
    // The last step may have died before this line.
    const uint64_t steps = line.runs + 1 == in.demand->steps ? line.runs : in.demand->steps;
    if (in_steps && steps != 0) leak.step_bytes += line.live_bytes / steps;
    leak.of_tensors = true;
  }
  for (const format::Site& site : in.record.sites()) {
    if (in.lines.empty() && site.kind == format::HolderKind::Application &&
        site.device == in.device.ordinal && site.count >= least && site.bytes > leak.kept.bytes)
      leak.kept = {site.native_stack, site.python_stack, site.bytes, site.count};
  }
}

bool explains(const Growth& growth, const Inside& in) {
  return growth.bytes >= std::max(in.shortage.missing(), in.ledger.total / kLeakShare);
}

std::optional<Leak> find_leak_by_step(const Inside& in) {
  const auto found = growth_by_step(in, &format::Step::live_bytes);
  if (!found || !explains(found->growth, in)) return std::nullopt;
  Leak leak{found->growth};
  add_growing_lines(leak, in, std::min(found->steps, kLeastSteps));
  leak.step_bytes = found->growth.bytes / found->steps;
  return leak.kept.count != 0 ? std::optional(leak) : std::nullopt;
}

std::optional<GrowingPeak> find_growing_peak(const Inside& in) {
  const auto peaks = growth_by_step(in, &format::Step::peak_bytes);
  if (!peaks || !in.demand || !explains(peaks->growth, in)) return std::nullopt;
  // The step that failed must only have gone on in the same way.
  const uint64_t last_rise = less(in.demand->live_bytes + in.shortage.requested,
                                  peaks->growth.start_bytes + peaks->growth.bytes);
  if (last_rise > kMostUsualRises * (peaks->growth.bytes / peaks->steps)) return std::nullopt;
  const auto kept = growth_by_step(in, &format::Step::live_bytes);
  if (kept && kept->growth.bytes > peaks->growth.bytes / 2) return std::nullopt;
  return GrowingPeak{*peaks};
}

/// For memory that grows outside the job's loop, or where none was found.
std::optional<Leak> find_leak_by_time(const Inside& in) {
  const auto growth = steady_growth(in.curve, in.device.ordinal, nanoseconds(in.time));
  if (!growth || !explains(*growth, in)) return std::nullopt;
  Leak leak{*growth};
  add_growing_lines(leak, in, kLeastSteps);
  const double duration = seconds(growth->duration);
  const std::vector<PythonFrame> frames = in.frames(leak.kept.python_stack);
  if (leak.kept.count == 0 || std::ranges::any_of(frames, is_loading, &PythonFrame::function) ||
      (leak.step_bytes == 0 && duration < kLeastGrowthWithoutSteps))
    return std::nullopt;
  const bool may_be_one_pass = duration < kLongestPass && shows("forward-pass"_sign, frames);
  const bool rose_and_fell = std::ranges::any_of(in.curve, [&](const Sample& each) {
    return each.time <= growth->start_time &&
           less(each.most_live_bytes, growth->start_bytes) > growth->bytes / 3;
  });
  if (may_be_one_pass && rose_and_fell) return std::nullopt;
  leak.inferred = may_be_one_pass || leak.step_bytes == 0;
  return leak;
}

/// After the steps, a model is called again and again, and all its passes are kept. A line outside
/// the model that keeps a tensor each time counts them, however unevenly they came.
std::optional<Leak> find_leak_by_pass(const Inside& in) {
  if (in.lines.empty() || !in.steps) return std::nullopt;
  const auto is_in_model = [&](const format::LineNote& line) {
    return shows("forward-pass"_sign, in.frames(line.python_stack));
  };
  const format::LineNote& largest = in.lines[0];
  const auto counter = std::ranges::find_if(in.lines, [&](const format::LineNote& line) {
    return line.runs >= kLeastSteps &&
           std::min(line.live_count, largest.live_count) + 1 >= line.runs &&
           line.last_time > largest.first_time && !is_in_model(line);
  });
  if (counter == in.lines.end() || !is_in_model(largest) ||
      !in.steps->has_left(in.frames(largest.python_stack)))
    return std::nullopt;
  uint64_t bytes = 0;
  for (const format::LineNote& line : in.lines)
    bytes += seconds(line.first_time) > in.steps->start ? line.live_bytes : 0;
  const Growth growth{largest.first_time, less(largest.last_time, largest.first_time),
                      less(in.demand->live_bytes, bytes), bytes, false};
  if (!explains(growth, in)) return std::nullopt;
  return Leak{.growth = growth,
              .kept = kept_by(largest),
              .of_tensors = true,
              .step_bytes = bytes / counter->runs};
}

/// JAX and TensorFlow serve all from an arena, and never ask the driver for more than its limit.
std::optional<Capped> find_arena(const Case& c, const Shortage& shortage) {
  const Ledger& ledger = *shortage.ledger;
  const std::string framework = framework_of(c.process, ledger.device->ordinal);
  const uint64_t room = ledger.application + shortage.available;
  if ((framework != kJax && framework != kTensorFlow) || shortage.requested > room ||
      shortage.available <= ledger.total / kRoomShare)
    return std::nullopt;
  if (framework != kJax) return Capped{kTensorFlow, ledger.application};
  // JAX refuses to start when both names are set.
  const char* variable = c.process.variable("XLA_CLIENT_MEM_FRACTION").empty()
                             ? "XLA_PYTHON_CLIENT_MEM_FRACTION"
                             : "XLA_CLIENT_MEM_FRACTION";
  const auto total = static_cast<double>(ledger.total);
  const double given = std::strtod(std::string(c.process.variable(variable)).c_str(), nullptr);
  const double fraction = given > 0 && given <= 1 ? given : kUsualFraction;
  const double most =
      std::floor(static_cast<double>(less(room, ledger.total / kIdleShare)) / total * 100) / 100;
  if (most <= fraction) return std::nullopt;
  return Capped{kJax, std::max(ledger.application, static_cast<uint64_t>(fraction * total)),
                variable, most};
}

std::optional<Capped> find_cap(const Case& c, const Shortage& shortage) {
  if (c.failure != nullptr || c.exception() == nullptr ||
      !c.coverage.sees(c.process, {Topic::Failures}))
    return std::nullopt;
  // Without the limit it would have failed all the same.
  if (shortage.ledger && shortage.requested > shortage.ledger->application + shortage.available)
    return std::nullopt;
  if (const uint64_t limit = size_in(*c.exception(), "limit-of-pytorch"_sign))
    return Capped{kPyTorch, limit};
  if (const uint64_t limit = size_in(*c.exception(), "limit-of-cupy"_sign))
    return Capped{kCuPy, limit};
  if (shortage.ledger && c.exception_shows("arena-exhausted"_sign)) return find_arena(c, shortage);
  return std::nullopt;
}

std::string asking_framework(const Case& c) {
  if (c.failure == nullptr) return {};
  for (const NativeFrame& frame : c.record.stack(*c.failure).native) {
    if (frame.module != nullptr && frame.module->note.is_shim == 0 &&
        !is_cuda(frame.module->note.library))
      return framework_of(*frame.module);
  }
  return {};
}

std::optional<OtherFramework> find_other_framework(const Inside& in) {
  const std::string asker = asking_framework(in.c);
  if (!is_framework(asker)) return std::nullopt;
  for (const Share& share : in.ledger.shares()) {
    if (!is_framework(share.framework) || share.framework == asker ||
        share.bytes < std::max(in.shortage.missing(), in.ledger.total / kFrameworkShare))
      continue;
    const Process& process = in.c.process;
    OtherFramework other{share.framework, asker, share.bytes};
    const std::string_view preallocates = process.variable("XLA_PYTHON_CLIENT_PREALLOCATE");
    if (share.framework == kJax && !shows("switched-off"_sign, preallocates))
      other.setting = "XLA_PYTHON_CLIENT_PREALLOCATE=false";
    if (share.framework == kTensorFlow &&
        !shows("switched-on"_sign, process.variable("TF_FORCE_GPU_ALLOW_GROWTH")))
      other.setting = "TF_FORCE_GPU_ALLOW_GROWTH=true";
    return other;
  }
  return std::nullopt;
}

/// It keeps what the job has set already. Releases before 2.9 read only the longer name.
std::string expandable_setting(const Process& process) {
  const bool has_short_name = !process.variable("PYTORCH_ALLOC_CONF").empty() &&
                              process.variable("PYTORCH_CUDA_ALLOC_CONF").empty();
  const std::string name = has_short_name ? "PYTORCH_ALLOC_CONF" : "PYTORCH_CUDA_ALLOC_CONF";
  std::string value(process.variable(name));
  if (shows("cannot-fragment"_sign, value)) return {};
  constexpr std::string_view kOff = "expandable_segments:False";
  if (const size_t at = value.find(kOff); at != std::string::npos)
    return name + "=" + value.replace(at, kOff.size(), "expandable_segments:True");
  return name + "=" + value + (value.empty() ? "" : ",") + "expandable_segments:True";
}

std::optional<Fragmentation> find_fragmentation(const Inside& in) {
  if (!in.demand) return std::nullopt;
  Fragmentation found{in.demand->live_bytes, in.demand->idle_bytes};
  const uint64_t missing = in.shortage.missing() + in.ledger.device->entry.enforced_reserve();
  if (found.idle < std::max(missing, in.ledger.total / kIdleShare)) return std::nullopt;
  for (const auto& each : in.c.record.notes<format::CacheNote>()) {
    if (each.note.device != in.demand->device || each.time < in.time) continue;
    found.in_private_pools = each.note.private_pool_bytes;
    // The exception has freed some tensors by then, and a block may have merged with them.
    if (each.note.largest_free_bytes < in.shortage.requested)
      found.largest_free = each.note.largest_free_bytes;
  }
  if (less(found.idle, found.in_private_pools) >= missing)
    found.setting = expandable_setting(in.c.process);
  return found;
}

std::optional<Spike> find_spike_by_step(const Inside& in) {
  // The first one includes all that came before the loop, and not yet the optimizer's state.
  if (!in.steps || in.steps->earlier.back().number + in.steps->earlier.back().count < 3)
    return std::nullopt;
  const Steps& steps = *in.steps;
  const uint64_t level = steps.earlier_peak();
  const uint64_t demand =
      (in.demand ? in.demand->live_bytes : steps.current.live_bytes) + in.shortage.requested;
  if (level == 0 || less(demand, level) < level / kSpikeShare) return std::nullopt;
  auto frames = in.frames(in.c.failure != nullptr ? in.c.call().python_stack : 0);
  if (frames.empty() && in.c.exception() != nullptr) frames = in.c.exception()->traceback;
  const bool has_left = steps.has_left(frames) || is_new_work(in.record, steps, frames);
  return Spike{level, in.time - steps.first_start, demand, steps.number, has_left};
}

std::optional<Spike> find_spike(const Inside& in) {
  if (const auto spike = find_spike_by_step(in)) return spike;
  constexpr size_t kLeastStretches = 10;
  std::vector<Sample> busy;
  uint64_t live = in.demand ? in.demand->live_bytes : 0;
  for (const Sample& each : in.curve) {
    if (seconds(each.time) > in.time) {
      if (!in.demand) live = each.most_live_bytes;
      break;
    }
    if (each.most_live_bytes > each.least_live_bytes) busy.push_back(each);
  }
  if (busy.size() < kLeastStretches) return std::nullopt;
  std::vector<Sample> sorted = busy;
  std::ranges::sort(sorted, {}, &Sample::most_live_bytes);
  const uint64_t level = sorted[sorted.size() * 9 / 10 - 1].most_live_bytes;
  const auto first = std::ranges::find_if(
      busy, [&](const Sample& each) { return each.most_live_bytes >= level - level / 10; });
  // A first step that only climbs reaches its level late.
  const uint64_t demand = live + in.shortage.requested;
  if (busy.end() - first < std::ssize(busy) / 2 || less(demand, level) < level / kSpikeShare)
    return std::nullopt;
  return Spike{level, in.time - seconds(first->time), demand};
}

Burden burden_of(const Holdings& held, const Inside& in) {
  constexpr uint64_t kStepShare = 10;
  const uint64_t demand = held.live + in.shortage.requested;
  const auto frames = in.frames(in.demand ? in.demand->python_stack : 0);
  if (held.checkpoint && held.checkpoint->bytes >= in.shortage.missing()) return Burden::Checkpoint;
  if (held.activations > held.live / 2) return Burden::Activations;
  if (shows("optimizer-step"_sign, frames) && !shows("forward-pass"_sign, frames) &&
      !shows("backward-pass"_sign, frames))
    return Burden::Optimizer;
  const bool is_setting_up = !in.steps && held.activations + held.of_backward == 0 &&
                             std::ranges::any_of(frames, is_loading, &PythonFrame::function);
  return is_setting_up || held.since_start > demand - demand / kStepShare ? Burden::Model
                                                                          : Burden::Unknown;
}

}  // namespace

std::string_view Overuse::detail() const {
  return std::visit(
      []<typename Reason>(const Reason&) -> std::string_view {
        if constexpr (requires { Reason::kDetail; }) return Reason::kDetail;
        return {};
      },
      reason);
}

std::string Overuse::setting() const {
  return std::visit(
      [](const auto& found) -> std::string {
        if constexpr (requires { found.setting; }) return found.setting;
        return {};
      },
      reason);
}

Overuse find_overuse(const Case& c, const Shortage& shortage) {
  Overuse overuse;
  const auto take = [&](const auto& found) {
    if (found) overuse.reason = *found;
    return found.has_value();
  };
  if (!shortage.ledger) {
    take(find_cap(c, shortage));
    return overuse;
  }
  const Inside in = look_inside(c, shortage);
  if (!in.lines.empty()) overuse.largest = kept_by(in.lines[0]);
  // The history comes first: whatever keeps growing ends in a fragmented cache too.
  const bool can_fit = shortage.requested <= in.ledger.total;
  if (take(find_growing_request(in)) ||
      (can_fit && (take(find_leak_by_step(in)) || take(find_leak_by_time(in)) ||
                   take(find_leak_by_pass(in)) || take(find_cap(c, shortage)) ||
                   take(find_other_framework(in)) || take(find_growing_peak(in)))))
    return overuse;
  const auto spike = find_spike(in);
  const bool is_steep = spike && spike->demand / 3 >= spike->level / 2;
  if (can_fit && !is_steep && take(find_fragmentation(in))) return overuse;
  take(spike);
  if (!can_fit) return overuse;
  overuse.holdings = holdings_of(in);
  overuse.burden = burden_of(overuse.holdings, in);
  return overuse;
}

}  // namespace cuguard::tool
