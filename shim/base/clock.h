// Monotonic time in nanoseconds. Signal-safe.
#pragma once

#include <cstdint>
#include <ctime>

#include "base/x86_64.h"

namespace cuguard {

inline constexpr uint64_t kMicrosecond = 1000;
inline constexpr uint64_t kMillisecond = 1000 * kMicrosecond;
inline constexpr uint64_t kSecond = 1000 * kMillisecond;

inline uint64_t read_clock(clockid_t clock) {
  timespec time{};
  clock_gettime(clock, &time);
  return static_cast<uint64_t>(time.tv_sec) * kSecond + static_cast<uint64_t>(time.tv_nsec);
}

inline uint64_t monotonic_now() { return read_clock(CLOCK_MONOTONIC); }

inline timespec to_timespec(uint64_t nanoseconds) {
  return {static_cast<time_t>(nanoseconds / kSecond), static_cast<long>(nanoseconds % kSecond)};
}

/// One thread's cheap view of the monotonic clock. It counts processor ticks for at most a
/// millisecond or so from a true reading, so a drifting or jumping counter cannot mislead it.
class FastClock {
 public:
  uint64_t now() {
    const uint64_t elapsed = arch::ticks() - ticks_;
    if (elapsed >= span_) return renew();
    return time_ + (elapsed * scale_ >> kScaleShift);
  }

 private:
  static constexpr unsigned kScaleShift = 32;
  static constexpr uint64_t kSpanTicks = uint64_t{1} << 21U;

  __attribute__((noinline)) uint64_t renew() {
    const uint64_t time = monotonic_now();
    const uint64_t ticks = arch::ticks();
    const uint64_t latest = time_ + (span_ * scale_ >> kScaleShift);
    if (ticks_ != 0 && ticks - ticks_ < kSpanTicks) return time;  // Too soon to tell the rate.
    if (ticks_ != 0 && ticks > ticks_ && time > time_) {
      const double rate = static_cast<double>(time - time_) / static_cast<double>(ticks - ticks_);
      // Slightly slow, so that the next true reading is never behind the estimate.
      scale_ =
          static_cast<uint64_t>(rate * 0.999 * static_cast<double>(uint64_t{1} << kScaleShift));
      span_ = rate < 2 && time >= latest ? kSpanTicks : 0;
    }
    time_ = time;
    ticks_ = ticks;
    return time;
  }

  uint64_t ticks_ = 0;
  uint64_t time_ = 0;
  uint64_t scale_ = 0;
  uint64_t span_ = 0;
};

}  // namespace cuguard
