#include "stacks/python_stack.h"

#include <bit>

#include "base/fault_guard.h"
#include "base/word_map.h"
#include "python/frames.h"
#include "python/line_table.h"
#include "record/journal.h"
#include "stacks/autograd.h"

namespace cuguard::stacks {
namespace {

using python::Layout;
using python::RawFrame;

struct Direct {
  template <typename T>
  __attribute__((no_sanitize("address"))) T get(Word address) const {
    return *as<const T>(address);
  }
};

/// Any thread reads it. It is written under new_stack_mutex, and by whoever frees a code object. A
/// forked child starts with none.
struct Known {
  WordMap<16> stacks;   ///< Hash of the frames, to generation and stack id.
  WordMap<14> codes;    ///< Address of a living code object, to the id of its CodeNote.
  WordMap<14> by_name;  ///< Hash of file and name, to the same.
};

/// Under new_stack_mutex. A forked child starts with none.
struct Scratch {
  std::array<RawFrame, python::kMostFrames> frames;
  python::CodeName name;
  python::StackText text;
  uint32_t last_code_id;
  std::array<uint32_t, 16384> name_offsets;  ///< By code id, in the journal of code.
};

constexpr uint64_t kPresent = uint64_t{1} << 63U;

PER_PROCESS Known known{};
/// Rises when the code object of a known stack is freed, since another may get its address.
PER_PROCESS_HOT uint32_t code_generation = 0;
PER_PROCESS Scratch scratch{};
using Deallocator = void(Word);
/// Python's own. Set once under new_stack_mutex; a forked child keeps it, with the hook.
constinit Deallocator* free_code = nullptr;

void on_code_freed(Word code) {
  if (known.codes.find(code) != 0) {
    known.codes.set(code, 0);
    add(code_generation, 1);
  }
  free_code(code);
}

// CPython tells of a freed code object only from 3.12, and then only a watcher that was added with
// the GIL held. Its type's deallocator is one word, which can be chained at any time.
void watch_code_objects() {
  if (free_code != nullptr) return;
  auto& slot = *as<void (*)(Word)>(python::interpreter.code_type + python::kTypeDealloc);
  free_code = slot;
  store(slot, on_code_freed);
}

/// With kPresent. The id is 0 when there is no room for the name.
uint64_t code_id(const Layout& layout, Memory& memory, Word code, bool& is_watched) {
  if (const uint64_t id = known.codes.find(code)) return id;
  python::read_code_name(layout, memory, code, scratch.name);
  const std::string_view file = scratch.name.file.view();
  const std::string_view name = scratch.name.name.view();
  const uint64_t key = hash_bytes(name, hash_bytes(file) + 1);
  uint64_t id = known.by_name.find(key);
  if (id == 0) {
    const format::CodeNote note{.id = scratch.last_code_id + 1};
    id = kPresent;
    const uint64_t offset = record::journal_size(record::Part::Code);
    if (note.id < scratch.name_offsets.size() &&
        record::append(record::Journal::Code, format::NoteKind::Code, note, {file, name})) {
      scratch.name_offsets[note.id] =
          static_cast<uint32_t>(offset + sizeof(format::Note) + sizeof note);
      id |= ++scratch.last_code_id;
    } else {
      record::set_flag(format::kStacksFull);
      record::mark_full(format::Limit::PythonFunctions);
    }
    known.by_name.set(key, id);
  }
  is_watched &= known.codes.set(code, id);
  return id;
}

/// With kPresent, as read_guarded returns 0 for a fault.
uint64_t intern_stack(const Layout& layout, Word state, bool& is_watched) {
  Memory memory(Memory::Trust::Trusted);
  size_t count = 0;
  const bool is_whole = python::for_each_frame(
      layout, state, memory, [&count](RawFrame frame) { scratch.frames[count++] = frame; });
  uint32_t id = is_whole ? 0 : intern_frame(0, 0, format::kPythonFrame);
  while (count-- > 0) {
    const RawFrame frame = scratch.frames[count];
    const int line = python::line_of(layout, memory, frame);
    if (line == python::kNoLine) continue;
    const uint64_t code = code_id(layout, memory, frame.code, is_watched);
    id = intern_frame(id, code << 32U | static_cast<uint32_t>(line), format::kPythonFrame);
    if (id == 0) break;
  }
  return id | kPresent;
}

/// Entry frames never change, so they can count like any other.
__attribute__((always_inline)) inline uint64_t hash_frames(const Layout& layout, Word state) {
  Direct direct;
  uint64_t sum = 0;
  python::for_each_link(layout, state, direct, [&](Word link) {
    const RawFrame frame = python::read_frame(layout, link, direct);
    sum = (std::rotl(sum, 1) + frame.code * kOtherHashFactor + frame.instruction) * kHashFactor;
  });
  return sum;
}

__attribute__((noinline)) uint32_t learn(const Layout& layout, Word state, uint64_t hash) {
  const TimedLock lock(new_stack_mutex, kNewStackPatience);
  if (!lock) return 0;
  watch_code_objects();
  const uint64_t generation = load(code_generation) & INT32_MAX;
  bool is_watched = true;
  const uint64_t id = read_guarded([&] { return intern_stack(layout, state, is_watched); });
  if (id != 0 && !(is_watched && known.stacks.set(hash, generation << 32U | id))) {
    record::mark_full(format::Limit::StackCache);
  }
  return static_cast<uint32_t>(id);
}

}  // namespace

// A thread's frames stay put while it is in a call, except that a finalising interpreter frees
// those of its daemon threads.
__attribute__((hot)) uint32_t python_stack_of(const Layout& layout, Word state, Urgency urgency) {
  const uint64_t hash = read_guarded([&layout, state] { return hash_frames(layout, state); });
  if (hash == 0) [[unlikely]]
    return 0;
  const uint64_t found = known.stacks.find(hash);
  if (found >> 32U == (load(code_generation) | kPresent >> 32U)) [[likely]]
    return static_cast<uint32_t>(found);
  return found != 0 || has_room(urgency) ? learn(layout, state, hash) : 0;
}

__attribute__((hot)) uint32_t python_stack(Urgency urgency) {
  if (const Word state = python::lasting_thread_state) {
    if (const uint32_t stack = python_stack_of(*python::interpreter.layout, state, urgency))
        [[likely]]
      return stack;
  }
  const Layout* layout = python::live_layout();
  if (layout == nullptr) [[unlikely]]
    return 0;
  const Word state = python::find_own_thread_state();
  const uint32_t stack = state != 0 ? python_stack_of(*layout, state, urgency) : 0;
  return stack != 0 || thread_role == ThreadRole::Other ? stack : backward_stack(layout);
}

bool is_known_code(Word code) { return known.codes.find(code) != 0; }

std::string_view innermost_file(uint32_t stack) {
  const uint64_t code = frame_at(stack).value >> 32U;
  return code != 0 ? &record::entries<char>(record::Part::Code)[scratch.name_offsets[code]] : "";
}

bool has_python_function(uint32_t stack, bool (*matches)(std::string_view)) {
  const std::span<char> journal = record::entries<char>(record::Part::Code);
  for (; stack != 0; stack = frame_at(stack).parent) {
    const uint64_t code = frame_at(stack).value >> 32U;
    const char* file = &journal[scratch.name_offsets[code]];
    if (code != 0 && matches(file + std::strlen(file) + 1)) return true;
  }
  return false;
}

void append_python_site(uint32_t stack, Message& message) {
  const TimedLock lock(new_stack_mutex, kNewStackPatience);
  if (!lock) return;
  scratch.text.cut();
  const std::span<char> journal = record::entries<char>(record::Part::Code);
  for (; stack != 0; stack = frame_at(stack).parent) {
    const uint64_t value = frame_at(stack).value;
    if (value >> 32U == 0) continue;
    const char* file = &journal[scratch.name_offsets[value >> 32U]];
    python::append_frame(scratch.text, file, static_cast<uint32_t>(value),
                         file + std::strlen(file) + 1);
  }
  python::append_site(scratch.text.view(), message);
}

}  // namespace cuguard::stacks
