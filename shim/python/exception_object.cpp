#include "python/exception_object.h"

#include "base/word_map.h"
#include "python/line_table.h"
#include "python/objects.h"

namespace cuguard::python {
namespace {

// Of an exception, up to 3.10. From 3.11 its notes lie behind its arguments.
constexpr int kArguments = 24;
constexpr int kTraceback = 32;
constexpr int kContext = 40;
constexpr int kCause = 48;
constexpr int kFileOfOsError = 80;
constexpr int kFirstWithNotes = 11;
// Of a traceback's entry.
constexpr int kNextEntry = 16;
constexpr int kEntryFrame = 24;
constexpr int kEntryOffset = 32;
constexpr int kEntryLine = 36;  ///< Newer interpreters work it out only when it is asked for.
/// From 3.11 a frame object only points to the frame.
constexpr int kFrameOfObject = 24;
// Of an integer. From 3.12 its length is shifted, to make room for the sign.
constexpr int kFirstDigit = 24;
constexpr int kFirstWithTaggedLength = 12;
// In a type's flags.
constexpr uint64_t kIsInteger = uint64_t{1} << 24U;
constexpr uint64_t kIsString = uint64_t{1} << 28U;
constexpr uint64_t kIsException = uint64_t{1} << 30U;

constexpr size_t kMostEntries = 4096;

struct Direct {
  template <typename T>
  T get(Word address) const {
    return *as<const T>(address);
  }
};

Word word_at(Word object, int offset) { return object != 0 ? *as<Word>(at(object, offset)) : 0; }
uint64_t flags_of(Word object) { return word_at(word_at(object, kObjectType), kTypeFlags); }

/// Where the entry's frame is now. All zeroes once the garbage collector has cleared the entry.
RawFrame frame_of(const Layout& layout, Word entry) {
  Word frame = word_at(entry, kEntryFrame);
  if (layout.bytecode != kAbsent) frame = word_at(frame, kFrameOfObject);
  Direct direct;
  return frame != 0 ? read_frame(layout, frame, direct) : RawFrame{};
}

void append_entry(const Layout& layout, Memory& memory, Word entry, StackText& text) {
  const Word code = frame_of(layout, entry).code;
  if (code == 0) return;
  int line = *as<int>(at(entry, kEntryLine));
  if (line <= 0 && layout.bytecode != kAbsent) {
    const Word instruction = at(at(code, layout.bytecode), *as<int>(at(entry, kEntryOffset)));
    line = line_of(layout, memory, {code, instruction});
  }
  CodeName name;
  read_code_name(layout, memory, code, name);
  append_frame(text, name.file.view(), std::max(line, 0), name.name.view());
}

}  // namespace

bool ExceptionObject::is_exception(Word object) { return (flags_of(object) & kIsException) != 0; }

Word ExceptionObject::field(int offset) const {
  const bool is_shifted = offset > kArguments && layout_->minor >= kFirstWithNotes;
  return word_at(object_, offset + (is_shifted ? int{sizeof(Word)} : 0));
}

Word ExceptionObject::type() const { return word_at(object_, kObjectType); }

bool ExceptionObject::is_a(Word base) const {
  return api()->is_subtype(as<Object>(type()), as<Object>(base)) != 0;
}

Word ExceptionObject::traceback() const {
  const Word entry = field(kTraceback);
  return word_at(entry, kObjectType) == api()->traceback_type ? entry : 0;
}

Word ExceptionObject::origin() const {
  for (const int offset : {kCause, kContext}) {
    if (is_exception(field(offset))) return field(offset);
  }
  return 0;
}

Word ExceptionObject::callee() const {
  return frame_of(*layout_, word_at(traceback(), kNextEntry)).code;
}

uint64_t ExceptionObject::place() const {
  Word last = traceback();
  for (size_t count = 0; count < kMostEntries && word_at(last, kNextEntry) != 0; ++count)
    last = word_at(last, kNextEntry);
  const auto offset = static_cast<uint32_t>(word_at(last, kEntryOffset));
  return mix(mix(type(), frame_of(*layout_, traceback()).code),
             frame_of(*layout_, last).code + offset);
}

bool ExceptionObject::was_caught_in(std::string_view file_ending, std::string_view function) const {
  const Word code = frame_of(*layout_, traceback()).code;
  if (code == 0 || word_at(word_at(code, layout_->name), kObjectLength) != function.size())
    return false;
  Memory memory(Memory::Trust::Trusted);
  CodeName name;
  read_code_name(*layout_, memory, code, name);
  return name.name.view() == function && name.file.view().ends_with(file_ending);
}

int ExceptionObject::handler_line() const {
  Memory memory;
  return std::max(line_of(*layout_, memory, frame_of(*layout_, traceback())), 0);
}

std::string_view ExceptionObject::type_name() const {
  return as<const char>(word_at(type(), kTypeName));
}

void ExceptionObject::append_arguments(ExceptionMessage& text) const {
  Memory memory;
  const Word one_digit = layout_->minor >= kFirstWithTaggedLength ? 8 : 1;
  const auto append = [&](Word value) {
    const bool is_number =
        (flags_of(value) & kIsInteger) != 0 && word_at(value, kObjectLength) == one_digit;
    if (!is_number && (flags_of(value) & kIsString) == 0) return;
    if (!text.empty()) text << ", ";
    if (is_number) {
      text << *as<uint32_t>(at(value, kFirstDigit));
    } else {
      append_message(*layout_, memory, value, text);
    }
  };
  const Word arguments = field(kArguments);
  for (Word index = 0; index < word_at(arguments, kObjectLength) && text.room() > 0; ++index)
    append(word(api()->tuple_item(as<Object>(arguments), static_cast<ssize_t>(index))));
  if (is_a(api()->os_error)) append(field(kFileOfOsError));
}

void ExceptionObject::describe_traceback(StackText& text, size_t room) const {
  std::array<Word, 64> innermost{};
  size_t count = 0;
  for (Word entry = word_at(traceback(), kNextEntry); entry != 0 && count < kMostEntries;
       entry = word_at(entry, kNextEntry)) {
    innermost[count++ % innermost.size()] = entry;
  }
  Memory memory;
  text.cut();
  for (size_t left = std::min(count, innermost.size()); left > 0 && text.size() < room; --left)
    append_entry(*layout_, memory, innermost[--count % innermost.size()], text);
  append_entry(*layout_, memory, traceback(), text);
}

}  // namespace cuguard::python
