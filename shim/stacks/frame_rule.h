// How to get from a frame to its caller, read from a module's .eh_frame. Signal-safe.
// libunwind cannot serve here: it takes the loader's lock, and does not say which words of the
// stack its answer depends on.
#pragma once

#include <optional>

#include "base/memory.h"

namespace cuguard::stacks {

struct FrameRule {
  /// What the canonical frame address, the caller's stack pointer, is counted from.
  enum class Base : uint8_t { StackPointer, FramePointer, SavedBelowFramePointer, Unknown };
  enum class Saved : uint8_t { Unchanged, AtFrameAddress, AtFramePointer, Nowhere, Unknown };
  struct Place {
    Saved how = Saved::Unchanged;
    int64_t offset = 0;
  };

  Word function = 0;
  bool is_signal_frame = false;
  Base base = Base::Unknown;
  int64_t offset = 0;
  Place frame_pointer;
  Place return_address;  ///< Nowhere in a thread's outermost frame.
};

/// The rule at `pc`, from the module's .eh_frame_hdr.
std::optional<FrameRule> find_frame_rule(Memory& memory, Word unwind_index, Word pc);

}  // namespace cuguard::stacks
