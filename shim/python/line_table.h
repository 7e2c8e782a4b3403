// From a place in a function's bytecode to its line, in the three formats that CPython has had.
// Signal-safe.
#pragma once

#include <cstdint>

namespace cuguard::python {

inline constexpr int kNoLine = -1;

/// `Table` has `bool done()` and `uint8_t next()`. `offset` is in bytes.
template <typename Table>
class LineFinder {
 public:
  LineFinder(Table table, int first_line, int64_t offset)
      : table_(table), line_(first_line), offset_(offset) {}

  int find(int minor) {
    if (offset_ < 0) return line_;
    if (minor <= 9) return by_increments();
    return minor == 10 ? by_ranges() : by_locations();
  }

 private:
  int by_increments() {
    while (!table_.done()) {
      offset_ -= table_.next();
      if (offset_ < 0) break;
      line_ += static_cast<int8_t>(table_.next());
    }
    return line_;
  }

  int by_ranges() {
    while (!table_.done()) {
      offset_ -= table_.next();
      const auto step = static_cast<int8_t>(table_.next());
      if (step != INT8_MIN) line_ += step;
      if (offset_ < 0) return step == INT8_MIN ? kNoLine : line_;
    }
    return kNoLine;
  }

  int by_locations() {
    constexpr unsigned kFirstOneLineForm = 10;
    constexpr unsigned kNoColumns = 13;
    constexpr unsigned kNoLocation = 15;
    while (!table_.done()) {
      const uint8_t head = table_.next();
      if ((head & 0x80U) == 0) continue;  // The columns of the entry before.
      const unsigned form = (head >> 3U) & 15U;
      if (form >= kNoColumns && form != kNoLocation) {
        line_ += signed_number();
      } else if (form >= kFirstOneLineForm && form != kNoLocation) {
        line_ += static_cast<int>(form - kFirstOneLineForm);
      }
      offset_ -= int64_t{2} * ((head & 7U) + 1);
      if (offset_ < 0) return form == kNoLocation ? kNoLine : line_;
    }
    return kNoLine;
  }

  int signed_number() {
    unsigned value = 0;
    for (unsigned shift = 0; shift < 30 && !table_.done(); shift += 6) {
      const uint8_t byte = table_.next();
      value |= (byte & 63U) << shift;
      if ((byte & 64U) == 0) break;
    }
    const auto size = static_cast<int>(value >> 1U);
    return (value & 1U) != 0 ? -size : size;
  }

  Table table_;
  int line_;
  int64_t offset_;
};

}  // namespace cuguard::python
