// Readings of free GPU memory. One costs more than a hot call, so hot calls share a recent one.
#pragma once

#include "driver/context.h"
#include "record/record.h"

namespace cuguard::record {

inline constexpr uint64_t kOldestReading = 100 * kMillisecond;

struct Reading {
  uint64_t free_bytes = kUnknownBytes;
  uint64_t age = 0;
};

/// The device that the calling thread's calls go to, or kNoDevice before any was used. A thread may
/// have no current context, since a library pushes its own around each call.
int thread_device();

/// Whether the card is shared through MPS. It needs no context.
bool uses_mps(int ordinal);

/// Asks the driver, in the device's primary context unless one of the device's is current.
uint64_t read_free(int ordinal);

/// A reading that is newer than the last allocation and at most kOldestReading old. Where the
/// driver will not tell, the last one that it gave.
__attribute__((always_inline)) inline Reading recent_reading(int ordinal, uint64_t time,
                                                             bool is_exact = false) {
  if (rarely(ordinal == kNoDevice)) return {};
  const Device& known = device(ordinal);
  const uint64_t taken = load(known.reading_time);
  const uint64_t age = std::max(time, taken) - taken;
  if (is_exact || rarely(taken == 0) || rarely(age > kOldestReading)) {
    const uint64_t exact = read_free(ordinal);
    if (exact != kUnknownBytes || taken == 0) return {exact, 0};
  }
  return {load(known.free_bytes), age};
}

/// For a thread with time to spare: renews a reading that has had half its time, so that no hot
/// call soon has to.
void renew_reading_early(uint64_t time);

/// Takes in a reading that was begun at `time`, and describes the device at its first.
void accept_reading(int ordinal, uint64_t free_bytes, uint64_t total_bytes, uint64_t time);

/// The least that was free since the last call of this.
uint64_t take_least_free(int ordinal);

}  // namespace cuguard::record
