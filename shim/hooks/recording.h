// Writes one outermost call into the record: its entry first, so that a call which never returns
// shows, and then its return. This is the hot path.
#pragma once

#include "hooks/invocation.h"
#include "record/calls.h"
#include "record/readings.h"
#include "stacks/native_stack.h"
#include "stacks/python_stack.h"

namespace cuguard::hooks {

/// Shows, for a scope, which hooked call the thread is in.
class Presence {
 public:
  explicit Presence(const Invocation& invocation) : place_(record::writer.whereabouts) {
    if (place_ != nullptr && load(place_->entry) > &invocation.entry) place_ = nullptr;
    if (place_ != nullptr) store(place_->entry, &invocation.entry);
  }
  Presence(const Presence&) = delete;
  Presence& operator=(const Presence&) = delete;
  ~Presence() {
    if (place_ != nullptr) store(place_->entry, nullptr);
  }

 private:
  record::Whereabouts* place_;
};

void note_first_use(const format::Call& call);
void log_call(const Invocation& invocation, const format::Call& call);
void log_return(const format::Call& call);

class Recording {
 public:
  __attribute__((always_inline)) Recording(const Invocation& invocation, record::Ring ring)
      : invocation_(invocation) {
    record::Writer& writer = record::writer;
    if (writer.thread == 0) [[unlikely]]
      record::join();
    const uint64_t time =
        writer.now();  // First, since reading the counter waits for earlier loads.
    format::Call* slot = record::next_call(ring);
    format::Call& call = slot != nullptr ? *slot : spare_;
    const Action action = invocation.hook.action;
    const bool needs_owner = ring != record::Ring::Hot || action == Action::AllocatePool;
    const auto urgency = needs_owner ? stacks::Urgency::Rare : stacks::Urgency::Hot;
    const auto [stack, owner] = stacks::native_stack(invocation.entry, urgency);
    const int device = driver::current_place().device;

    call.device = static_cast<int8_t>(device);
    call.function = id_of(invocation.hook);
    call.flags = 0;
    call.inner_function = 0;
    call.status = 0;
    call.inner_status = 0;
    call.thread = writer.thread;
    call.native_stack = stack;
    call.python_stack = writer.last_python_stack = stacks::python_stack(urgency);
    call.number = ++writer.calls;
    call.time = time;
    call.duration = 0;
    const bool is_exact = ring == record::Ring::Rare || logs_calls();
    const record::Reading reading = record::recent_reading(device, call.time, is_exact);
    call.free_bytes = reading.free_bytes;
    call.reading_age_us = static_cast<uint32_t>(
        std::min<uint64_t>((reading.age + kMicrosecond - 1) / kMicrosecond, UINT32_MAX));
    call.free_after_bytes = format::kUnknownBytes;
    call.sequence = 0;
    call.operation = 0;
    read_arguments(invocation, call);
    if (device != format::kNoDevice && load(record::device(device).first_function) == 0)
        [[unlikely]] {
      note_first_use(call);
    }
    call_ = &call;
    outer_call = {&invocation.hook, &invocation.entry, &call, owner, 0, 0};
  }

  Recording(const Recording&) = delete;
  Recording& operator=(const Recording&) = delete;
  ~Recording() { outer_call.entry = nullptr; }

  format::Call& call() const { return *call_; }

  void enter() const {
    store(call().state, format::CallState::Entered);
    if (logs_calls()) [[unlikely]]
      log_call(invocation_, call());
  }

  void leave(int status) const {
    call().status = status;
    // A second reading of the clock would be a sixth of a hot call's cost.
    if (status != 0 || invocation_.hook.action > Action::Configure) {
      call().duration = std::max(record::writer.now(), call().time) - call().time;
    }
    if (invocation_.hook.has_result && status == 0) read_results(invocation_, call());
    store(call().state, format::CallState::Returned);
    if (logs_calls()) [[unlikely]]
      log_return(call());
  }

 private:
  static bool logs_calls() { return process.settings.log == LogLevel::Calls; }

  const Invocation& invocation_;
  format::Call* call_;
  format::Call spare_;  ///< For when the ring has no block left.
};

}  // namespace cuguard::hooks
