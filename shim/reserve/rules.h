// The reserve's decisions, as pure functions.
#pragma once

#include <algorithm>
#include <cstdint>

namespace cuguard::reserve {

struct Request {
  uint64_t bytes;
  uint64_t free_bytes;
  uint64_t reserve_bytes;
};

/// A request that does not fit at all is left to the driver, so that a refusal always means "it
/// would have fitted".
constexpr bool is_refused(const Request& request) {
  return request.bytes <= request.free_bytes &&
         request.free_bytes - request.bytes < request.reserve_bytes;
}

/// What the application is told is free.
constexpr uint64_t visible_free(uint64_t free_bytes, uint64_t reserve_bytes) {
  return free_bytes - std::min(free_bytes, reserve_bytes);
}

/// What a stream-ordered pool must take from the device to serve a request.
constexpr uint64_t pool_growth(uint64_t bytes, uint64_t reserved, uint64_t used) {
  return bytes - std::min(bytes, reserved - std::min(reserved, used));
}

/// The largest reserve, in whole MiB, that lets a refused request through.
constexpr uint64_t reserve_that_admits_mib(const Request& request) {
  return (request.free_bytes - request.bytes) >> 20U;
}

/// A reserve, in MiB, for libraries that took `library_bytes`: a quarter more, and room to grow.
constexpr uint64_t advised_reserve_mib(uint64_t library_bytes, uint64_t reserve_bytes) {
  constexpr uint64_t kStep = 128;
  const uint64_t wanted = std::max(library_bytes + library_bytes / 4, 2 * reserve_bytes) >> 20U;
  return std::max((wanted + kStep - 1) / kStep * kStep, 2 * kStep);
}

}  // namespace cuguard::reserve
