#include "process/harness/dump.h"

#include <algorithm>

namespace cuguard::test {

using namespace format;

namespace {

template <typename Fields>
std::vector<std::string> texts_of(const std::vector<Noted<Fields>>& notes, uint32_t id) {
  for (const auto& note : notes) {
    if (note.id == id) return note.texts;
  }
  return {"?", "?"};
}

}  // namespace

Dump::Dump(const Path& file) : path(file), bytes(read_file(file)) {
  header = at<Header>(0);
  if (header.magic != kMagic) throw std::runtime_error(file.string() + " is not a dump");
  for (const Section& section : header.sections) {
    if (section.kind == SectionKind::Journal) read_journal(section);
  }
  std::stable_sort(notes_.begin(), notes_.end(),
                   [](const RawNote& a, const RawNote& b) { return a.time < b.time; });
  for (const RawNote& note : notes_) {
    if (note.kind == NoteKind::Fact) facts[note.texts.at(0)] = note.texts.at(1);
  }
  for (const auto& note : notes<FunctionNote>(NoteKind::Function)) functions_[note.id] = note;
}

void Dump::read_journal(const Section& section) {
  const uint64_t end = section.offset + section.count;
  for (uint64_t offset = section.offset; offset + sizeof(Note) <= end;) {
    const auto note = at<Note>(offset);
    if (note.size == 0) return;
    RawNote raw{note.kind, note.time, offset + sizeof(Note)};
    uint64_t text = raw.offset + note.fixed_size;
    if (note.kind == NoteKind::Stack) text += 8 * at<StackNote>(raw.offset).native_count;
    for (offset += note.size; text < offset; text += raw.texts.back().size() + 1) {
      raw.texts.emplace_back(&bytes.at(text));
    }
    notes_.push_back(raw);
  }
}

std::vector<RecordedCall> Dump::calls(const std::string& name) const {
  std::vector<Call> all;
  for (const auto kind :
       {SectionKind::HotCalls, SectionKind::RareCalls, SectionKind::CollectiveCalls}) {
    for (const Call& call : entries<Call>(kind)) {
      if (call.state != CallState::Empty) all.push_back(call);
    }
  }
  std::sort(all.begin(), all.end(), [](const Call& a, const Call& b) {
    return a.time != b.time ? a.time < b.time : a.number < b.number;
  });
  std::vector<RecordedCall> result;
  for (const Call& call : all) {
    const auto& function = functions_.at(call.function);
    if (!name.empty() && function.texts[0] != name) continue;
    RecordedCall& recorded = result.emplace_back(call, function.texts[0], function.kind);
    for (size_t index = 0; index < kMaxArguments; ++index) {
      if (function.arguments[index] == ArgumentType::None) continue;
      recorded.values.emplace(function.texts.at(index + 1), call.arguments[index]);
    }
  }
  return result;
}

RecordedCall Dump::last_call(const std::string& name) const {
  const auto found = calls(name);
  if (found.empty()) throw std::runtime_error("no " + name + " among: " + call_names());
  return found.back();
}

std::string Dump::call_names() const {
  std::string names;
  for (const RecordedCall& call : calls()) names += (names.empty() ? "" : " ") + call.name;
  return names;
}

std::string Dump::function_name(uint16_t id) const {
  return id == 0 ? "" : functions_.at(id).texts[0];
}

std::string Dump::python_stack(uint32_t id) const {
  const auto frames = entries<Frame>(SectionKind::Frames);
  const auto codes = notes<CodeNote>(NoteKind::Code);
  std::string text;
  if (!frames.at(frame_index(id)).has_id(id)) return {};
  for (id = frame_index(id); id != 0; id = frames.at(id).parent()) {
    const uint64_t value = frames.at(id).value;
    const auto code = texts_of(codes, value >> 32U);
    text += (text.empty() ? "" : " < ") + Path(code[0]).filename().string() + ":" +
            std::to_string(static_cast<uint32_t>(value)) + " in " + code[1];
  }
  return text;
}

std::vector<std::string> Dump::native_modules(uint32_t id) const {
  const auto frames = entries<Frame>(SectionKind::Frames);
  const auto modules = notes<ModuleNote>(NoteKind::Module);
  std::vector<std::string> names;
  if (!frames.at(frame_index(id)).has_id(id)) return {};
  for (id = frame_index(id); id != 0; id = frames.at(id).parent()) {
    names.push_back(Path(texts_of(modules, frames.at(id).module)[0]).filename());
  }
  return names;
}

Device Dump::device(int ordinal) const { return entries<Device>(SectionKind::Devices).at(ordinal); }

std::vector<Communicator> Dump::communicators() const {
  auto all = entries<Communicator>(SectionKind::Communicators);
  std::erase_if(all, [](const Communicator& one) { return one.state == CommunicatorState::Empty; });
  std::stable_sort(all.begin(), all.end(),
                   [](auto& a, auto& b) { return a.made_time < b.made_time; });
  return all;
}

uint64_t Dump::held(HolderKind kind, Library library) const {
  uint64_t sum = 0;
  for (const Holder& holder : entries<Holder>(SectionKind::Holders)) {
    if (holder.kind == kind && (library == Library::None || holder.library == library)) {
      sum += holder.bytes;
    }
  }
  return sum;
}

std::vector<Noted<StackNote>> Dump::stacks(StackReason reason) const {
  auto all = notes<StackNote>(NoteKind::Stack);
  std::erase_if(all, [&](const StackNote& note) { return note.reason != reason; });
  return all;
}

std::vector<Noted<FailureNote>> Dump::failures() const {
  auto all = notes<FailureNote>(NoteKind::Failure);
  std::erase_if(all, [](const FailureNote& note) { return note.severity != Severity::Error; });
  return all;
}

std::vector<Noted<RescueNote>> Dump::rescues() const { return notes<RescueNote>(NoteKind::Rescue); }
Noted<SignalNote> Dump::signal() const { return notes<SignalNote>(NoteKind::Signal).at(0); }

}  // namespace cuguard::test
