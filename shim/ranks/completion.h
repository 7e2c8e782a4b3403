// Which of a communicator's operations have finished on the GPU. An event follows each on its
// stream. NCCL runs a communicator's operations in order, so one finished event vouches for all
// before it.
#pragma once

#include <array>

#include "driver/context.h"

namespace cuguard::ranks {

class Completion {
 public:
  /// Marks the end of all operations up to `operation`. One thread at a time. False when the driver
  /// will not do it. `finished` is the communicator's count, which this may raise.
  bool mark(int device, CUstream stream, uint64_t operation, uint64_t& finished);

  /// Raises `finished`. It never waits for the GPU, and any thread may call it.
  void poll(uint64_t& finished) const;

  /// `alive` is false when the context has gone, and the events with it.
  void release(bool alive);

  uint64_t last_marked() const { return load(slots_[(load(used_) - 1) % kSlots].operation); }
  CUcontext context() const { return load(context_); }

 private:
  static constexpr uint64_t kSlots = 128;
  struct Slot {
    CUevent event;
    /// Written after the event is recorded. So whoever reads this and then finds the event finished
    /// knows that this operation has finished, even if the slot has been reused meanwhile.
    uint64_t operation;
  };

  bool record(CUstream stream, uint64_t operation, uint64_t& finished);

  CUcontext context_;
  uint64_t used_;
  std::array<Slot, kSlots> slots_;
};

}  // namespace cuguard::ranks
