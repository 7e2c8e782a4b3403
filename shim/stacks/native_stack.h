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
  /// Only a plain check can pass the first comparison, so the loop needs no other test.
  enum class Kind : uint32_t { Plain, Relative, Leaf };
  uint64_t
      value;  ///< Counted from the Entry when Relative. In a leaf, kLeafMark and the NativeStack.
  uint32_t offset;  ///< From the Entry.
  Kind kind;
};
/// No return address has this bit.
inline constexpr uint64_t kLeafMark = uint64_t{1} << 63U;
/// The value of a leaf whose stack goes on where only libunwind can follow.
inline constexpr uint64_t kAskLibunwind = UINT64_MAX;

struct KnownStacks {
  WordMap<16> branches;
  std::array<Check, size_t{1} << 19U> checks;
};

inline PER_PROCESS KnownStacks known_stacks{};
/// Rises when a module in one of them is unloaded.
inline PER_PROCESS_HOT uint64_t stack_generation = 0;

inline uint64_t root_key(const arch::Entry& entry) {
  return entry.return_address | load(stack_generation) << 48U;
}

__attribute__((no_sanitize("address"))) inline Word stack_word(Word address) {
  return *as<const Word>(address);
}

/// The leaf of the stack above `entry`, or null.
__attribute__((always_inline)) inline const Check* find_known(const arch::Entry& entry) {
  const Word base = word(&entry);
  const auto passes = [base](const Check* check) {
    return stack_word(base + check->offset) == check->value;
  };
  uint64_t branch = root_key(entry);
  while (const uint64_t run = known_stacks.branches.find(branch)) {
    for (const Check* check = &known_stacks.checks[run];; ++check) {
      while (passes(check) && passes(++check) && passes(++check) && passes(++check)) ++check;
      if (check->kind == Check::Kind::Leaf) return check;
      Word value = stack_word(base + check->offset);
      if (check->kind == Check::Kind::Relative) value -= base;
      if (value == check->value) continue;
      branch = mix(word(check), value);
      break;
    }
  }
  return nullptr;
}

inline NativeStack unpack(uint64_t leaf) {
  return {static_cast<uint32_t>(leaf), static_cast<uint32_t>((leaf & ~kLeafMark) >> 32U)};
}

NativeStack learn_native_stack(const arch::Entry& entry, Urgency urgency);
NativeStack ask_libunwind(const arch::Entry& entry, Urgency urgency);

__attribute__((always_inline)) inline NativeStack native_stack(const arch::Entry& entry,
                                                               Urgency urgency) {
  const Check* leaf = find_known(entry);
  if (leaf == nullptr) return learn_native_stack(entry, urgency);
  return leaf->value == kAskLibunwind ? ask_libunwind(entry, urgency) : unpack(leaf->value);
}

/// After a dlclose, since another module may take the addresses.
void forget_unloaded_stacks();

}  // namespace cuguard::stacks
