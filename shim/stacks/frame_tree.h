// The record's tree of frames, in which stacks share their outer frames.
#pragma once

#include "base/sync.h"
#include "record/record.h"

namespace cuguard::stacks {

/// Held while a new stack is taken apart and stored. It guards the tree and the caches' writes.
inline PER_PROCESS Mutex new_stack_mutex;

/// A stack goes without an id rather than make a call wait longer than this.
inline constexpr uint64_t kNewStackPatience = kSecond;

/// The last part of the tree is kept from executions, and rare calls take no shapes.
enum class Urgency : uint8_t {
  Hot,     ///< An execution.
  Needed,  ///< A collective or a stream-ordered allocation: as frequent, but a verdict needs it.
  Rare,    ///< An allocation, a plan or a handle.
};

/// The id of the node under `parent`, added if need be. 0 when the tree is full.
uint32_t intern_frame(uint32_t parent, uint64_t value, uint32_t module);

inline std::span<format::Frame> frame_table() {
  return record::entries<format::Frame>(record::Part::Frames);
}

/// The index of a stack's innermost frame. 0 for no stack, and for one that has been forgotten.
inline uint32_t index_of(uint32_t stack) {
  const uint32_t index = format::frame_index(stack);
  return index < frame_table().size() && frame_table()[index].has_id(stack) ? index : 0;
}

/// Calls `visit` with the index of each frame of a stack, innermost first, while it says true.
template <typename Visit>
void for_each_index(uint32_t stack, Visit visit) {
  constexpr size_t kDeepest = 2048;  // Other programs can write to the record.
  uint32_t index = index_of(stack);
  for (size_t depth = 0; index != 0 && index < frame_table().size() && depth < kDeepest; ++depth) {
    if (!visit(index)) return;
    index = frame_table()[index].parent();
  }
}

/// How much of the tree is taken, in eighths.
size_t eighths_of_frames();

/// By index. It holds the parent of each frame that it holds.
using FrameSet = std::array<bool, record::kMaxFrames>;

struct FrameCounts {
  size_t python;
  size_t native;
  bool has_freed_native;
};

/// Frees all other frames, and counts those that there were.
FrameCounts keep_only(const FrameSet& kept);

}  // namespace cuguard::stacks
