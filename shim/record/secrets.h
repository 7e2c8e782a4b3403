// Masks what looks like a secret in a command line. Signal-safe.
#pragma once

#include "base/text.h"

namespace cuguard::record {

class SecretMask {
 public:
  /// Appends the next argument. Its words are judged one by one, since `sh -c` and `python -c` take
  /// whole commands as one argument.
  template <size_t N>
  void append(std::string_view argument, Text<N>& text) {
    if (next_is_secret_ && !argument.starts_with("--")) {
      next_is_secret_ = false;
      text << kMask;
      return;
    }
    while (!argument.empty()) {
      const std::string_view next = take_until(argument, ' ');
      const Span hidden = secret_in(next);
      if (hidden.start >= hidden.end) {
        text << next;
      } else {
        text << std::string_view(next.data(), hidden.start) << kMask << after(next, hidden.end);
        // A value may have spaces in it, and nothing tells where it ends.
        if (hidden.is_value) return;
      }
      if (!argument.empty()) text << ' ';
    }
  }

 private:
  static constexpr std::string_view kMask = "***";
  struct Span {
    size_t start = 0;
    size_t end = 0;
    bool is_value = false;
  };

  Span secret_in(std::string_view word);

  bool next_is_secret_ = false;
};

}  // namespace cuguard::record
