#include "python/frames.h"

#include "python/line_table.h"

namespace cuguard::python {
namespace {

constexpr size_t kMostThreads = 4096;
constexpr size_t kLongestLineTable = size_t{1} << 22U;

struct BytesTable {
  Memory* memory;
  Word position;
  Word end;
  bool done() const { return position >= end; }
  uint8_t next() { return memory->get<uint8_t>(position++); }
};

template <size_t N>
void append_utf8(Text<N>& text, uint32_t point) {
  const auto put = [&text](uint32_t byte) { text << static_cast<char>(byte); };
  if (text.room() < 4) return;
  // os.fsdecode keeps a byte that is not UTF-8 in this range. The tool shows the byte escaped.
  if (point >= 0xdc80 && point <= 0xdcff) return put(point);
  if (point == 0 || (point >= 0xd800 && point < 0xe000)) {
    text << (point == 0 ? "\\x0" : "\\u") << Hex{point};
    return;
  }
  if (point > 0x10ffff) return put('?');
  if (point < 0x80) return put(point);
  const unsigned more = 1U + (point >= 0x800 ? 1U : 0U) + (point >= 0x10000 ? 1U : 0U);
  put((0xff80U >> more & 0xffU) | point >> (6 * more));
  for (unsigned left = more; left-- > 0;) put(0x80U | (point >> (6 * left) & 0x3fU));
}

enum class Keep : uint8_t { Start, End };

template <size_t N>
void append_string(const Layout& layout, Memory& memory, Word string, Text<N>& text, Keep keep) {
  const auto length = memory.get<size_t>(at(string, kObjectLength));
  const auto state = memory.get<uint32_t>(at(string, kStringState));
  const size_t width = state >> 2U & 7U;
  const bool is_compact = (state & 32U) != 0;
  const bool is_ascii = (state & 64U) != 0;
  if (!is_compact || (width != 1 && width != 2 && width != 4)) {
    text << '?';
    return;
  }
  const Word data = at(string, is_ascii ? layout.ascii_data : layout.compact_data);
  const size_t first = keep == Keep::End ? length - std::min(length, N - 8) : 0;
  for (size_t index = first; index < std::min(length, first + N); ++index) {
    uint32_t point = 0;
    if (!memory.read(data + index * width, &point, width)) return;
    append_utf8(text, point);
  }
}

bool is_installed(std::string_view file) {
  return contains(file, "-packages/") || contains(file, "/lib/python") ||
         file.starts_with("<frozen");
}

void append_short_frame(std::string_view frame, Message& message) {
  message << Plain{base_name(take_until(frame, '\t'))} << ':' << take_until(frame, '\t') << " in "
          << Plain{frame};
}

}  // namespace

int line_of(const Layout& layout, Memory& memory, RawFrame frame, Word shift) {
  if (memory.get<Word>(at(frame.code, kObjectType)) != interpreter.code_type + shift)
    return kNoLine;
  int64_t offset = static_cast<int32_t>(frame.instruction);
  if (layout.bytecode != kAbsent) {
    offset = static_cast<int64_t>(frame.instruction - at(frame.code, layout.bytecode));
  } else if (layout.minor == 10) {
    offset *= 2;
  }
  const int first_line = memory.get<int>(at(frame.code, layout.first_line));
  const Word table = memory.get<Word>(at(frame.code, layout.line_table));
  const size_t size = std::min(memory.get<size_t>(at(table, kObjectLength)), kLongestLineTable);
  const BytesTable bytes{&memory, at(table, kBytesData), at(table, kBytesData) + size};
  return LineFinder(bytes, first_line, offset).find(layout.minor);
}

void read_code_name(const Layout& layout, Memory& memory, Word code, CodeName& result) {
  const Word file = memory.get<Word>(at(code, layout.file));
  const Word name = memory.get<Word>(at(code, layout.name));
  // A path has its file name at the end.
  append_string(layout, memory, file, result.file.cut(), Keep::End);
  append_string(layout, memory, name, result.name.cut(), Keep::End);
}

void append_message(const Layout& layout, Memory& memory, Word string, ExceptionMessage& text) {
  append_string(layout, memory, string, text, Keep::Start);
}

bool append_frame(StackText& text, std::string_view file, int64_t line, std::string_view name) {
  if (text.room() < frame_room(file, name)) return false;
  text << Plain{file} << '\t' << line << '\t' << Plain{name} << '\n';
  return true;
}

Word own_thread_state() { return live_layout() != nullptr ? interpreter.this_thread_state() : 0; }

Word thread_state_of(uint32_t thread) {
  const Word main = live_layout() != nullptr ? interpreter.main_interpreter() : 0;
  return main != 0 ? find_thread_state(interpreter.first_thread_state(main), thread, 0) : 0;
}

Word find_thread_state(Word first, uint32_t thread, uint32_t pid) {
  const Layout* layout = live_layout();
  Memory memory(pid);
  Word state = layout != nullptr ? first : 0;
  for (size_t count = 0; state != 0 && count < kMostThreads; ++count) {
    const Word next = memory.get<Word>(at(state, kNextThreadState));
    const Word handle = memory.get<Word>(at(state, layout->thread_handle));
    if (thread != 0 && memory.get<uint32_t>(handle + arch::kPthreadTidOffset) == thread)
      return state;
    state = next;
  }
  return 0;
}

bool describe_stack(Word thread_state, StackText& text, OtherProcess other) {
  text.cut();
  const Layout* layout = live_layout();
  if (layout == nullptr || thread_state == 0) return true;
  Memory frames(other.pid);
  Memory objects(other.pid);
  CodeName code;
  bool fits = true;
  const bool whole = for_each_frame(*layout, thread_state, frames, [&](RawFrame frame) {
    const int line = fits ? line_of(*layout, objects, frame, other.shift) : kNoLine;
    if (line == kNoLine) return;
    read_code_name(*layout, objects, frame.code, code);
    fits = append_frame(text, code.file.view(), line, code.name.view());
  });
  return whole && fits && !frames.failed();
}

std::string_view own_frame(std::string_view stack) {
  const std::string_view innermost = take_until(stack, '\n');
  for (std::string_view frame = innermost; !frame.empty(); frame = take_until(stack, '\n')) {
    if (!is_installed({frame.data(), frame.find('\t')})) return frame;
  }
  return innermost;
}

void append_site(std::string_view stack, Message& message) {
  const std::string_view own = own_frame(stack);
  const std::string_view innermost = take_until(stack, '\n');
  append_short_frame(innermost, message);
  if (own.data() != innermost.data()) append_short_frame(own, message << "  <  ");
}

}  // namespace cuguard::python
