#include "stacks/collector.h"

#include "stacks/live_set.h"
#include "stacks/modules.h"
#include "stacks/python_functions.h"
#include "stacks/shapes.h"

namespace cuguard::stacks {
namespace {

/// A job whose live stacks do not fit would be taking them apart at every call. So each collection
/// is charged what it and the learning before it cost, roughly. That may run ahead of a hundredth
/// of the job's time by the allowance, and by twice as much for calls that are not hot.
constexpr uint64_t kCollectionCost = 2 * kMillisecond;
constexpr uint64_t kPythonFrameCost = 2 * kMicrosecond;
constexpr uint64_t kNativeFrameCost = 10 * kMicrosecond;
constexpr uint64_t kTimeOverCost = 100;
constexpr uint64_t kAllowance = 5 * kSecond;

/// Under new_stack_mutex, but for reads of `paid_time`. A forked child starts afresh.
struct Collector {
  uint64_t paid_time;  ///< When the job's time will have made up for all that was charged.
  size_t stored_count;
  std::array<uint32_t, 16> just_stored;
};

PER_PROCESS Collector collector{};

bool is_nearly_full(Urgency urgency) {
  return std::max({eighths_of_frames(), eighths_of_functions(),
                   record::eighths_taken(record::Journal::Code)}) >=
         (urgency == Urgency::Hot ? 6 : 7);
}

bool may_collect(Urgency urgency) {
  return load(collector.paid_time) <
         from_now(kAllowance * kTimeOverCost * (urgency == Urgency::Hot ? 1 : 2));
}

bool keep_name(const format::Note& note) {
  if (live_set->has(note)) return true;
  if (const auto* module = record::fixed_part<format::ModuleNote>(note))
    return !give_up_note(module->id);
  if (const auto* code = record::fixed_part<format::CodeNote>(note)) forget_function(code->id);
  return false;
}

/// Returns what to charge.
uint64_t collect() {
  live_set = static_cast<LiveSet*>(map_memory(LiveSet::size()));
  if (live_set == nullptr) return kAllowance;
  // The caches go first, so that fewer ids get away unmarked.
  add(code_generation, 1);
  live_set->mark(collector.just_stored);
  const FrameCounts counts = keep_only(live_set->frames());
  if (counts.has_freed_native) {
    forget_shaped_stacks();
    forget_tree();
  }
  record::sweep(record::Journal::Code, keep_name);
  sys(SYS_munmap, live_set, LiveSet::size());
  return kCollectionCost + counts.python * kPythonFrameCost + counts.native * kNativeFrameCost;
}

}  // namespace

bool has_room(Urgency urgency) {
  if (!is_nearly_full(urgency) || may_collect(urgency)) return true;
  record::mark_full(format::Limit::Frames);
  return false;
}

bool make_room(Urgency urgency, bool must) {
  if (!(must || is_nearly_full(urgency)) || !may_collect(urgency)) return false;
  store(collector.paid_time,
        std::max(collector.paid_time, monotonic_now()) + collect() * kTimeOverCost);
  return true;
}

void hold_briefly(uint32_t stack) {
  collector.just_stored[collector.stored_count++ % collector.just_stored.size()] = stack;
}

}  // namespace cuguard::stacks
