// Reading an exception from the interpreter's memory. It runs no Python code and allocates nothing,
// so it serves in a deallocator, and cannot swallow a signal's KeyboardInterrupt.
#pragma once

#include "python/frames.h"

namespace cuguard::python {

/// The caller holds the GIL.
class ExceptionObject {
 public:
  ExceptionObject(const Layout& layout, Word object) : layout_(&layout), object_(object) {}

  static bool is_exception(Word object);

  Word address() const { return object_; }
  Word type() const;
  bool is_a(Word base) const;
  /// Without the module, for a class that Python code defines.
  std::string_view type_name() const;
  /// Its first entry is of the frame that caught it. 0 when it has none.
  Word traceback() const;
  /// What it was raised from, or during; or 0.
  Word origin() const;
  /// The code that the catching frame had called; 0 when that frame raised it.
  Word callee() const;
  /// The same for all of one type that are raised at one place and caught in one function.
  uint64_t place() const;
  bool was_caught_in(std::string_view file_ending, std::string_view function) const;
  /// Where the catching frame is now.
  int handler_line() const;

  /// Its texts and small numbers, which are what str() shows of most exceptions.
  void append_arguments(ExceptionMessage& text) const;
  /// The innermost frames that fit in `room`, and then the catching one.
  void describe_traceback(StackText& text, size_t room) const;

 private:
  Word field(int offset) const;

  const Layout* layout_;
  Word object_;
};

}  // namespace cuguard::python
