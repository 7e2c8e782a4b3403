// A dump as include/cuguard/ describes it. It shares no code with the tool's reader, so the two
// cannot agree on a mistake.
#pragma once

#include <cstring>

#include "cuguard/notes.h"
#include "process/harness/child.h"

namespace cuguard::test {

template <typename Fields>
struct Noted : Fields {
  std::vector<std::string> texts;
};

struct RecordedCall : format::Call {
  std::string name;
  format::FunctionKind kind;
  std::map<std::string, uint64_t> values;  ///< The arguments, by label.
};

class Dump {
 public:
  /// Throws when the file is not a whole dump.
  explicit Dump(const Path& file);

  Path path;
  std::string bytes;
  format::Header header{};
  std::map<std::string, std::string> facts;

  /// In the order of time; all of them when `name` is empty.
  [[nodiscard]] std::vector<RecordedCall> calls(const std::string& name = "") const;
  [[nodiscard]] RecordedCall last_call(const std::string& name) const;
  /// The names of all calls, joined by spaces.
  [[nodiscard]] std::string call_names() const;
  [[nodiscard]] std::string function_name(uint16_t id) const;
  /// Innermost first: "job.py:3 in step < job.py:5 in <module>".
  [[nodiscard]] std::string python_stack(uint32_t id) const;
  /// The file name of each frame's module, innermost first.
  [[nodiscard]] std::vector<std::string> native_modules(uint32_t id) const;

  [[nodiscard]] format::Device device(int ordinal = 0) const;
  [[nodiscard]] std::vector<format::Communicator> communicators() const;
  /// What the ledger's lines of one kind add up to; for libraries, those of one library.
  [[nodiscard]] uint64_t held(format::HolderKind kind,
                              format::Library library = format::Library::None) const;
  [[nodiscard]] std::vector<Noted<format::StackNote>> stacks(format::StackReason reason) const;
  [[nodiscard]] std::vector<Noted<format::FailureNote>> failures() const;
  [[nodiscard]] std::vector<Noted<format::RescueNote>> rescues() const;
  [[nodiscard]] Noted<format::SignalNote> signal() const;

  template <typename Entry>
  [[nodiscard]] std::vector<Entry> entries(format::SectionKind kind) const {
    std::vector<Entry> result;
    for (const format::Section& section : header.sections) {
      for (uint64_t index = 0; section.kind == kind && index < section.count; ++index) {
        result.push_back(at<Entry>(section.offset + index * section.entry_size));
      }
    }
    return result;
  }

  template <typename Fields>
  [[nodiscard]] std::vector<Noted<Fields>> notes(format::NoteKind kind) const {
    std::vector<Noted<Fields>> result;
    for (const RawNote& note : notes_) {
      if (note.kind == kind) result.push_back({at<Fields>(note.offset), note.texts});
    }
    return result;
  }

 private:
  struct RawNote {
    format::NoteKind kind;
    uint64_t time;
    uint64_t offset;
    std::vector<std::string> texts;
  };

  template <typename Value>
  [[nodiscard]] Value at(uint64_t offset) const {
    if (offset + sizeof(Value) > bytes.size()) throw std::runtime_error("the dump is cut short");
    Value value;
    memcpy(&value, bytes.data() + offset, sizeof value);
    return value;
  }

  void read_journal(const format::Section& section);

  std::vector<RawNote> notes_;
  std::map<uint16_t, Noted<format::FunctionNote>> functions_;
};

}  // namespace cuguard::test
