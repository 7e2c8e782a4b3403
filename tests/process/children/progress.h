// What the `busy` scenario tells its test, through a file that both map.
#pragma once

#include <array>
#include <atomic>
#include <cstdint>

/// Each call takes the next ticket, from 1, and passes it as its size.
struct Progress {
  static constexpr uint32_t kKept = 1U << 16U;

  std::atomic<uint32_t> tickets;
  std::atomic<bool> fault_now;
  std::array<std::atomic<uint32_t>, kKept> finished;  ///< A ticket, at its own place modulo kKept.
};
