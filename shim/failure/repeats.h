// How often one call has failed the same way from the same place. Pure.
#pragma once

#include <algorithm>

#include "base/clock.h"

namespace cuguard::failure {

struct Repeats {
  /// More than so many in one period are a flood, whose notes must not push out any others.
  static constexpr uint8_t kMostInPeriod = 8;
  static constexpr uint64_t kPeriod = 10 * kSecond;

  uint32_t count;  ///< It stops at its largest value.
  uint16_t period;
  uint16_t in_period;

  constexpr Repeats and_one_at(uint64_t time) const {
    const auto now = static_cast<uint16_t>(time / kPeriod);
    return {std::max(count, count + 1), now,
            static_cast<uint16_t>(now != period ? 1 : std::min<int>(in_period, kMostInPeriod) + 1)};
  }
  constexpr bool is_flood() const { return in_period > kMostInPeriod; }
};

}  // namespace cuguard::failure
