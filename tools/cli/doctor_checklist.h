// The lines that `cuguard doctor` prints, and whether any of them was a failure.
#pragma once

#include <fmt/format.h>

#include <string>

namespace cuguard::cli {

class Checklist {
 public:
  static void ok(const std::string& text) { print("ok", text); }
  /// Something that limits what cuguard can do here, but does not stop it.
  static void note(const std::string& text) { print("note", text); }

  void fail(const std::string& text) {
    print("FAILED", text);
    has_failed_ = true;
  }

  bool has_failed() const { return has_failed_; }

 private:
  static void print(const char* mark, std::string text) {
    for (char& letter : text) {
      if (static_cast<unsigned char>(letter) < ' ' || letter == '\x7f') letter = '?';
    }
    fmt::print("{:<7} {}\n", mark, text);
  }

  bool has_failed_ = false;
};

}  // namespace cuguard::cli
