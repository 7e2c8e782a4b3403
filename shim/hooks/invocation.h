// One hooked call on its way through the shim.
#pragma once

#include <cuda.h>

#include <cerrno>

#include "hooks/routes.h"
#include "reserve/ledger.h"

namespace cuguard::hooks {

class Invocation {
 public:
  Invocation(Route route, const arch::Entry& called)
      : hook(*route.hook), entry(called), real(route.real), errno_(errno), kept_errno_(errno_) {}
  Invocation(const Invocation&) = delete;
  Invocation& operator=(const Invocation&) = delete;
  /// errno ends as the real function left it, whatever the shim did around that.
  ~Invocation() { errno_ = kept_errno_; }

  int forward() {
    errno_ = kept_errno_;
    const Word status = arch::forward(real, entry, hook.words);
    kept_errno_ = errno_;
    return static_cast<int>(status);
  }

  /// 0 when the row has no such parameter.
  Word operator[](Role role) const {
    return hook.has(role) ? entry.argument(hook.index_of[static_cast<size_t>(role)]) : 0;
  }
  int integer(Role role) const { return static_cast<int>((*this)[role]); }

  CUstream stream() const {
    const Word given = (*this)[Role::Stream];
    return given == 0 && hook.per_thread_stream ? CU_STREAM_PER_THREAD : as<CUstream_st>(given);
  }

  const Hook& hook;
  const arch::Entry& entry;
  const Word real;

 private:
  int& errno_;
  int kept_errno_;
};

/// The outermost recorded call of a thread, which the calls inside it belong to.
struct Outer {
  const Hook* hook;
  const arch::Entry* entry;
  format::Call* call;
  uint32_t owner_module;
  uint64_t requested_bytes;
  uint64_t rescue_deadline;
};

/// Not on the stack, which an exception or a longjmp may leave without the call's end being seen.
inline PER_THREAD Outer outer_call{};

/// The recorded call that `invocation` is, or is inside; or null.
inline Outer* outer_of(const Invocation& invocation) {
  return outer_call.entry >= &invocation.entry ? &outer_call : nullptr;
}

inline bool is_nested(const Invocation& invocation) { return outer_call.entry > &invocation.entry; }

/// Who made a call, and from where.
struct Caller {
  reserve::Owner owner;
  reserve::Origin origin;
};

Caller caller_of(const Invocation& invocation);

/// Tries to bring the call through, and updates `status` if it is repeated.
void rescue_call(Invocation& invocation, int& status);

/// The row's kept parameters as they are before the call.
void read_arguments(const Invocation& invocation, format::Call& call);

/// Those that a call which succeeded has left behind.
void read_results(const Invocation& invocation, format::Call& call);

}  // namespace cuguard::hooks
