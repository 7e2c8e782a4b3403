// The one place where the reserve is enforced.
#pragma once

#include <optional>

#include "base/sync.h"
#include "reserve/rules.h"

namespace cuguard::reserve {

/// The application's way to a device's memory. Hold it from the question to the driver's answer, so
/// that two threads cannot both be given the last room.
class Gate {
 public:
  /// A context on `device` must be current.
  explicit Gate(int device);

  bool admits(uint64_t bytes);

  /// The driver has given the application what it asked for.
  void granted() const;

 private:
  int device_;
  uint64_t reserve_bytes_;
  std::optional<Lock> lock_;
};

/// After a library has taken memory: says once when little of the reserve is left.
void warn_if_reserve_is_spent(int device, uint64_t free_bytes);

/// The reserve to suggest, in MiB.
uint64_t advised_reserve_mib(int device);

}  // namespace cuguard::reserve
