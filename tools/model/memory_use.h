// The history of one device's memory in one process, up to an allocation that failed: how it grew,
// which requests kept growing, and what the live tensors were made for.
#pragma once

#include "cuguard/growth.h"
#include "cuguard/memory.h"
#include "model/steps.h"

namespace cuguard::tool {

/// Memory that stays alive, and the stack that made it.
struct KeptMemory {
  uint32_t native_stack = 0;
  uint32_t python_stack = 0;
  uint64_t bytes = 0;
  uint64_t count = 0;
};

inline KeptMemory kept_by(const format::LineNote& line) {
  return {0, line.python_stack, line.live_bytes, line.live_count};
}

struct MemoryUse {
  Record& record;
  const Device& device;
  double time;
  std::vector<format::Sample> curve;
  std::optional<format::DemandNote> demand;
  std::vector<format::LineNote> lines;  ///< Largest first.
  std::optional<Steps> steps;

  std::vector<PythonFrame> frames(uint32_t python_stack) const {
    return record.stack(0, python_stack).python;
  }
};

/// At the last demand that was noted from `since` to `until`, or else at `time`.
MemoryUse memory_use(Record& record, const Device& device, double since, double time, double until);

/// A line that has asked for more than ever before, again and again, until the end.
struct RisingRequest {
  uint32_t native_stack = 0;
  uint32_t python_stack = 0;
  uint64_t first_bytes = 0;
  uint64_t bytes = 0;
  uint64_t rises = 0;
};

/// The largest of them.
std::optional<RisingRequest> rising_request(const MemoryUse& use);

struct StepGrowth {
  Growth growth;
  uint64_t steps = 0;
};

/// Of the memory that is alive between steps, or at their peaks, if nearly each one has added to
/// it.
std::optional<StepGrowth> growth_by_step(const MemoryUse& use, uint64_t format::Step::*level);

/// What the live tensors were made for. Each figure is a lower bound.
struct Holdings {
  uint64_t live = 0;
  uint64_t activations = 0;    ///< Made in a forward pass.
  bool is_recomputed = false;  ///< Some of those were made under activation checkpointing.
  bool is_of_hugging_face = false;
  uint64_t of_backward = 0;  ///< Made in a backward pass: gradients, mostly.
  uint64_t of_optimizer = 0;
  uint64_t since_start = 0;              ///< Made before the first step.
  std::vector<KeptMemory> oldest;        ///< The same by the job's own lines, largest first.
  std::optional<KeptMemory> checkpoint;  ///< The one of them that read a checkpoint to the GPU.
};

Holdings holdings_of(const MemoryUse& use);

}  // namespace cuguard::tool
