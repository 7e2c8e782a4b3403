// The id of the native stack above a hooked call.
//
// Unwinding is a function of a few words of the stack: return addresses, and the saved frame
// pointers of frames whose size can vary. Each word's place follows from the words before it. So
// the known stacks form a decision tree of "this word holds that value", and a stack that has been
// seen is recognised, exactly, by one comparison a word.
#pragma once

#include "base/word_map.h"
#include "stacks/frame_tree.h"

namespace cuguard::stacks {

struct NativeStack {
  uint32_t id;
  uint32_t owner;  ///< The first module outside the shim, the driver and the runtime; or 0.
};

/// The tree lies in runs of checks, one run a stack, each ended by a leaf. A check that fails leads
/// through `branches` to the run of the stack that has the other value there.
struct Check {
  uint64_t value;   ///< In a leaf, the NativeStack.
  uint32_t offset;  ///< From the Entry, or kLeaf.
  int32_t mask;     ///< -1 when the value too is counted from the Entry, else 0.
};
inline constexpr uint32_t kLeaf = UINT32_MAX;
/// The value of a leaf whose stack goes on where only libunwind can follow.
inline constexpr uint64_t kAskLibunwind = UINT64_MAX;

struct KnownStacks {
  uint64_t root;  ///< Changes when a module in one of them is unloaded.
  WordMap<16> branches;
  std::array<Check, size_t{1} << 19U> checks;
};

inline PER_PROCESS KnownStacks known_stacks{};

/// The leaf of the stack above `entry`, or null.
__attribute__((no_sanitize("address"))) inline const Check* find_known(const arch::Entry& entry) {
  const Word base = word(&entry);
  uint64_t branch = mix(load(known_stacks.root), entry.return_address);
  while (const uint64_t run = known_stacks.branches.find(branch)) {
    for (const Check* check = &known_stacks.checks[run];; ++check) {
      if (check->offset == kLeaf) return check;
      const Word value =
          *as<const Word>(base + check->offset) - (base & Word(int64_t{check->mask}));
      if (value != check->value) [[unlikely]] {
        branch = mix(word(check), value);
        break;
      }
    }
  }
  return nullptr;
}

inline NativeStack unpack(uint64_t leaf) {
  return {static_cast<uint32_t>(leaf), static_cast<uint32_t>(leaf >> 32U)};
}

NativeStack learn_native_stack(const arch::Entry& entry, Urgency urgency);
NativeStack ask_libunwind(const arch::Entry& entry, Urgency urgency);

inline NativeStack native_stack(const arch::Entry& entry, Urgency urgency) {
  const Check* leaf = find_known(entry);
  if (leaf == nullptr) return learn_native_stack(entry, urgency);
  return leaf->value == kAskLibunwind ? ask_libunwind(entry, urgency) : unpack(leaf->value);
}

/// After a dlclose, since another module may take the addresses.
void forget_unloaded_stacks();

}  // namespace cuguard::stacks
