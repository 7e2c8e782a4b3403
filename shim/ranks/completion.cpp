#include "ranks/completion.h"

namespace cuguard::ranks {

__attribute__((always_inline)) inline bool Completion::record(CUstream stream, uint64_t operation,
                                                              uint64_t& finished) {
  const auto is_busy = [&] { return slots_[used_ % kSlots].operation > load(finished); };
  uint64_t place = used_;
  if (is_busy()) [[unlikely]] {
    poll(finished);
    // When the host is far ahead, the newest slot covers more, and the oldest stay exact.
    if (is_busy()) --place;
  }
  Slot& slot = slots_[place % kSlots];
  const driver::Api& api = driver::api();
  if (slot.event == nullptr) [[unlikely]] {
    const driver::RelaxedCapture relaxed;
    if (api.create_event(&slot.event, CU_EVENT_DISABLE_TIMING) != CUDA_SUCCESS) {
      slot.event = nullptr;
      return false;
    }
  }
  if (api.record_event(slot.event, stream) != CUDA_SUCCESS) [[unlikely]]
    return false;
  store(slot.operation, operation);
  store(used_, place + 1);
  return true;
}

__attribute__((hot)) bool Completion::mark(int device, CUstream stream, uint64_t operation,
                                           uint64_t& finished) {
  if (context_ == nullptr) [[unlikely]]
    store(context_, driver::InContext(device).get());
  const driver::InContext inside(context_);
  return inside.get() != nullptr && record(stream, operation, finished);
}

void Completion::poll(uint64_t& finished) const {
  const uint64_t used = load(used_);
  if (used == 0 || last_marked() <= load(finished)) return;
  const driver::InContext inside(context());
  if (inside.get() == nullptr) return;
  const driver::RelaxedCapture relaxed;
  const auto has_finished = [&](uint64_t place) {
    const Slot& slot = slots_[place % kSlots];
    const uint64_t operation = load(slot.operation);
    if (operation <= load(finished)) return true;
    if (driver::api().query_event(slot.event) != CUDA_SUCCESS) return false;
    raise_to(finished, operation);
    return true;
  };
  if (has_finished(used - 1)) return;
  for (uint64_t low = used - std::min(used, kSlots), high = used - 1; low < high;) {
    const uint64_t middle = low + (high - low) / 2;
    if (has_finished(middle)) {
      low = middle + 1;
    } else {
      high = middle;
    }
  }
}

void Completion::release(bool alive) {
  store(used_, 0);
  for (Slot& slot : slots_) {
    if (alive && slot.event != nullptr) driver::api().destroy_event(slot.event);
    slot = {};
  }
  store(context_, nullptr);
}

}  // namespace cuguard::ranks
