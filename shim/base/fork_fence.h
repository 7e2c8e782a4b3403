// A child inherits the locks and the half-done work of the threads that it loses. The shim can
// reset its own, but not those of the loader, libc or NVML, so a fork waits until it has left them.
#pragma once

namespace cuguard {

/// Keeps other threads from forking, for a scope. It nests. All waits on it are bounded.
class ForkFence {
 public:
  ForkFence();
  ForkFence(const ForkFence&) = delete;
  ForkFence& operator=(const ForkFence&) = delete;
  ~ForkFence();
};

/// Before a fork. It waits for the fenced scopes of other threads, and holds new ones back.
void begin_fork();

/// After it, in the parent.
void end_fork();

/// After it, in the child, once its state is reset.
void end_fork_in_child();

}  // namespace cuguard
