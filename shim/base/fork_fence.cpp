#include "base/fork_fence.h"

#include "base/process.h"
#include "base/sync.h"

namespace cuguard {
namespace {

constexpr uint64_t kPatience = 2 * kSecond;
constexpr uint32_t kMinusOne = UINT32_MAX;

/// Any thread, without a lock. Each side raises its own count before it reads the other's.
struct Fence {
  uint32_t inside;   ///< Threads in a fenced scope.
  uint32_t forking;  ///< Threads in a fork.
  uint32_t stuck;    ///< Of those inside, how many a fork has waited for in vain.
};

PER_PROCESS Fence fence{};
PER_THREAD uint32_t depth = 0;

/// Unlike `load`, it cannot pass the raising of the own count.
uint32_t count_of(uint32_t& threads) { return std::atomic_ref(threads).load(); }

void leave() {
  const uint32_t left = add(fence.inside, kMinusOne);
  if (const uint32_t stuck = load(fence.stuck); stuck > left) replace(fence.stuck, stuck, left);
  if (count_of(fence.forking) != 0) wake_all(fence.inside);
}

void enter() {
  const uint64_t deadline = from_now(kPatience);
  for (bool is_in_time = true;;) {
    add(fence.inside, 1);
    const uint32_t forking = count_of(fence.forking);
    if (forking == 0 || !is_in_time) return;
    leave();
    is_in_time = wait_while(fence.forking, forking, deadline) && monotonic_now() < deadline;
  }
}

}  // namespace

ForkFence::ForkFence() {
  if (depth++ == 0) enter();
}

ForkFence::~ForkFence() {
  if (--depth == 0) leave();
}

// The thread may be inside itself: NVML forks a helper, and so may a signal handler. And the fork's
// other handlers may call the shim, which must not wait for this very fork.
void begin_fork() {
  if (depth++ != 0) leave();
  add(fence.forking, 1);
  const uint64_t deadline = from_now(kPatience);
  for (uint32_t inside = 0; (inside = count_of(fence.inside)) > load(fence.stuck);) {
    if (!wait_while(fence.inside, inside, deadline)) return store(fence.stuck, inside);
  }
}

void end_fork() {
  if (--depth != 0) add(fence.inside, 1);
  add(fence.forking, kMinusOne);
  wake_all(fence.forking);
}

void end_fork_in_child() {
  if (--depth != 0) add(fence.inside, 1);
}

}  // namespace cuguard
