#include "reader/record.h"

#include <algorithm>
#include <unordered_map>
#include <utility>

#include "cuguard/stalls.h"
#include "reader/printable.h"

namespace cuguard::tool {
namespace {

using format::SectionKind;

constexpr size_t kMostStays = 1024;
constexpr size_t kMostThreads = 4096;
constexpr size_t kMostEntries = 1U << 18U;
constexpr std::array kCallSections = {SectionKind::HotCalls, SectionKind::RareCalls,
                                      SectionKind::CollectiveCalls};

bool earlier(const Call& one, const Call& other) {
  return std::pair(one.time, one.number) < std::pair(other.time, other.number);
}

}  // namespace

DumpFile* Record::file() {
  if (!std::exchange(opened_, true)) {
    try {
      file_ = std::make_unique<DumpFile>(process_.source);
    } catch (const DumpError&) {
      return nullptr;
    }
  }
  return file_.get();
}

std::vector<std::string> Record::texts_of(NoteView& view) {
  constexpr size_t kMostTexts = 16;
  // A note is padded with zeros, which are no texts.
  view.rest = view.rest.substr(0, view.rest.find_last_not_of('\0') + 1);
  std::vector<std::string> texts;
  while (!view.rest.empty() && texts.size() < kMostTexts)
    texts.push_back(printable_message(view.next_text(), 2048));
  return texts;
}

void Record::each_call(SectionKind kind, const std::function<void(const Call&)>& visit) {
  if (file() == nullptr) return;
  file_->each<Call>(kind, [&](const Call& call) {
    if (call.state != format::CallState::Empty) visit(call);
  });
}

void Record::each_call(const std::function<void(const Call&)>& visit) {
  for (const SectionKind kind : kCallSections) each_call(kind, visit);
}

void Record::prefetch_calls() {
  if (file() == nullptr) return;
  for (const SectionKind kind : kCallSections) file_->prefetch(kind);
  file_->prefetch(SectionKind::Launches);
}

std::vector<Call> Record::last_calls(size_t limit, const std::function<bool(const Call&)>& wanted) {
  limit = std::min(limit, kMostCalls);
  std::vector<Call> calls;
  const auto trim = [&] {
    if (calls.size() <= limit) return;
    const auto first_kept = calls.end() - static_cast<ptrdiff_t>(limit);
    std::nth_element(calls.begin(), first_kept, calls.end(), earlier);
    calls.erase(calls.begin(), first_kept);
  };
  each_call([&](const Call& call) {
    if (wanted && !wanted(call)) return;
    if (calls.size() >= 2 * limit) trim();
    calls.push_back(call);
  });
  trim();
  std::sort(calls.begin(), calls.end(), earlier);
  return calls;
}

std::vector<Call> Record::last_of_threads() {
  std::unordered_map<uint32_t, Call> last_of_thread;
  each_call([&](const Call& call) {
    if (last_of_thread.size() >= kMostEntries) return;
    const auto [entry, added] = last_of_thread.try_emplace(call.thread, call);
    if (earlier(entry->second, call)) entry->second = call;
  });
  std::vector<Call> calls;
  calls.reserve(last_of_thread.size());
  for (const auto& [thread, call] : last_of_thread) calls.push_back(call);
  std::sort(calls.begin(), calls.end(), earlier);
  return calls;
}

std::vector<Call> Record::open_calls() {
  std::vector<Call> calls = last_of_threads();
  std::erase_if(calls, [](const Call& call) { return call.state != format::CallState::Entered; });
  return calls;
}

void Record::index_codes() {
  codes_.emplace();
  each_note<format::CodeNote>([&](const format::CodeNote& note, const NoteView& view) {
    codes_->emplace_back(note.id, static_cast<uint32_t>(code_texts_.size()));
    code_texts_.append(view.rest).append(2, '\0');
  });
  std::ranges::sort(*codes_);
}

std::optional<PythonFrame> Record::python_frame(uint64_t value) {
  if (!codes_) index_codes();
  const auto id = static_cast<uint32_t>(value >> 32U);
  const auto found = std::ranges::lower_bound(*codes_, std::pair(id, uint32_t{0}));
  if (found == codes_->end() || found->first != id) return std::nullopt;
  NoteView texts{.rest = std::string_view(code_texts_).substr(found->second)};
  return PythonFrame{.file = printable(texts.next_text(), 1024),
                     .line = static_cast<uint32_t>(value),
                     .function = printable(texts.next_text(), 256)};
}

Stack Record::stack(uint32_t native_id, uint32_t python_id) {
  // Returns whether the chain is whole. The limit on its depth ends a loop in a damaged file.
  const auto walk = [&](uint32_t id, const auto& add) {
    for (uint32_t depth = 0, index = format::frame_index(id); index != 0; ++depth) {
      const auto frame = file() != nullptr ? file_->frame(index) : std::nullopt;
      if (!frame || (depth == 0 && !frame->has_id(id))) return false;
      if (frame->parent() == index || depth == kDeepestStack || !add(*frame)) return false;
      index = frame->parent();
    }
    return true;
  };
  Stack result;
  result.native_cut = !walk(native_id, [&](const format::Frame& frame) {
    if (frame.value != 0) result.native.push_back({frame.value, process_.module(frame.module)});
    return frame.value != 0;
  });
  result.python_cut = !walk(python_id, [&](const format::Frame& frame) {
    auto found = python_frame(frame.value);
    if (found) result.python.push_back(std::move(*found));
    return found.has_value();
  });
  return result;
}

Stack Record::stack(const Failure& failure) {
  const Call& call = failure.note.call;
  Stack result = stack(call);
  const auto stacks = thread_stacks([&](const format::StackNote& note, double) {
    return note.incident == failure.note.incident && note.thread == call.thread;
  });
  for (const ThreadStack& each : stacks) {
    if (each.note.thread != call.thread) continue;
    if (!each.stack.native.empty()) {
      result.native = each.stack.native;
      result.native_cut = each.stack.native_cut;
    }
    if (each.stack.python.size() > result.python.size()) {
      result.python = each.stack.python;
      result.python_cut = each.stack.python_cut;
    }
  }
  return result;
}

ThreadStack Record::parse_stack(const format::StackNote& note, NoteView& view) const {
  ThreadStack result{.note = note, .time = seconds(view.time)};
  const size_t count = std::min<size_t>(note.native_count, view.rest.size() / sizeof(uint64_t));
  for (size_t index = 0; index < std::min(count, kDeepestStack); ++index) {
    NativeFrame frame{.is_return_address = index > 0 || (note.flags & format::kExactTop) == 0};
    std::memcpy(&frame.address, view.rest.data() + index * sizeof(uint64_t), sizeof(uint64_t));
    for (const Module& module : process_.modules) {
      const bool holds = frame.address >= module.note.start && frame.address < module.note.end;
      // A module noted after the stack may have taken the place of the right one.
      if (holds && (frame.module == nullptr || module.time <= result.time)) frame.module = &module;
    }
    result.stack.native.push_back(frame);
  }
  view.rest.remove_prefix(count * sizeof(uint64_t));
  result.name = printable(view.next_text(), 64);
  result.stack.python = parse_python_frames(view.next_text());
  result.stack.native_cut = (note.flags & format::kPartial) != 0;
  result.stack.python_cut = (note.flags & format::kPythonCut) != 0;
  return result;
}

std::vector<ThreadStack> Record::thread_stacks(
    const std::function<bool(const format::StackNote&, double)>& wanted) {
  std::optional<format::StackNote> newest;
  uint64_t newest_time = 0;
  each_note<format::StackNote>([&](const format::StackNote& note, const NoteView& view) {
    if (view.time < newest_time || !wanted(note, seconds(view.time))) return;
    newest = note;
    newest_time = view.time;
  });
  return newest ? incident_stacks(newest->incident) : std::vector<ThreadStack>();
}

std::vector<ThreadStack> Record::incident_stacks(uint32_t incident) {
  std::vector<ThreadStack> stacks;
  each_note<format::StackNote>([&](const format::StackNote& note, NoteView& view) {
    if (note.incident != incident || stacks.size() >= kMostThreads) return;
    ThreadStack parsed = parse_stack(note, view);
    const auto same = std::ranges::find(stacks, note.thread,
                                        [](const ThreadStack& each) { return each.note.thread; });
    if (same == stacks.end()) {
      stacks.push_back(std::move(parsed));
      return;
    }
    // A crash writes what is safe first, and the unwound frames of the same thread later.
    same->note.flags |= note.flags & format::kCulprit;
    if (parsed.stack.native.size() > same->stack.native.size()) {
      same->stack.native = std::move(parsed.stack.native);
      same->stack.native_cut = parsed.stack.native_cut;
    }
    if (same->stack.python.empty()) same->stack.python = std::move(parsed.stack.python);
  });
  return stacks;
}

Stack Record::all_frames() {
  Stack all;
  each_note<format::StackNote>([&](const format::StackNote& note, NoteView& view) {
    if (all.native.size() >= kMostEntries) return;
    const std::vector<NativeFrame> frames = parse_stack(note, view).stack.native;
    all.native.insert(all.native.end(), frames.rbegin(), frames.rend());
  });
  std::ranges::reverse(all.native);
  std::vector<uint64_t> lines;
  const auto keep = [&](const format::Frame& frame) {
    if (frame.value == 0) return;
    if (frame.module == format::kPythonFrame) return lines.push_back(frame.value);
    all.native.push_back({frame.value, process_.module(frame.module)});
  };
  if (file() != nullptr) file_->each<format::Frame>(SectionKind::Frames, keep, kMostEntries);
  std::ranges::sort(lines);
  lines.erase(std::unique(lines.begin(), lines.end()), lines.end());
  for (const uint64_t line : lines) {
    if (auto frame = python_frame(line)) all.python.push_back(std::move(*frame));
  }
  return all;
}

std::vector<Kernel> Record::kernels(uint32_t incident) {
  std::map<uint32_t, std::vector<Kernel>> by_incident;
  for (const auto& each : notes<format::KernelNote>()) {
    const std::string name = each.text(0);
    by_incident[each.note.incident].push_back(
        {each.note, name.starts_with("_Z") ? printable(demangle(name), 2048) : name});
  }
  if (by_incident.empty()) return {};
  auto& found =
      by_incident.contains(incident) ? by_incident[incident] : by_incident.begin()->second;
  std::ranges::sort(found, {}, [](const Kernel& each) { return each.note.age; });
  return found;
}

std::vector<format::Launch> Record::launches(size_t limit) {
  std::vector<format::Launch> result;
  const auto keep = [&](const format::Launch& launch) {
    if (launch.time != 0) result.push_back(launch);
  };
  if (file() != nullptr) file_->each<format::Launch>(SectionKind::Launches, keep, kMostEntries);
  std::ranges::sort(result, {},
                    [](const format::Launch& each) { return std::pair(each.time, each.number); });
  result.erase(result.begin(), result.begin() + less(result.size(), limit));
  return result;
}

std::vector<format::Thread> Record::threads() {
  std::vector<format::Thread> result;
  const auto keep = [&](const format::Thread& thread) {
    if (thread.id != 0) result.push_back(thread);
  };
  if (file() != nullptr) file_->each<format::Thread>(SectionKind::Threads, keep, kMostThreads);
  return result;
}

std::vector<format::Site> Record::sites() {
  std::vector<format::Site> result;
  const auto keep = [&](const format::Site& site) {
    if (site.kind != format::HolderKind::Empty && site.count != 0) result.push_back(site);
  };
  if (file() != nullptr) file_->each<format::Site>(SectionKind::Sites, keep, kMostEntries);
  std::ranges::sort(result, std::greater(),
                    [](const format::Site& site) { return std::pair(site.bytes, site.count); });
  return result;
}

std::vector<std::pair<PythonFrame, double>> Record::stays() {
  std::vector<std::pair<PythonFrame, double>> result;
  const auto text = [](std::span<const char> field) {
    return printable({field.begin(), std::ranges::find(field, '\0')});
  };
  const auto keep = [&](const format::Stay& stay) {
    if (stay.time == 0) return;
    result.emplace_back(PythonFrame{text(stay.file), stay.line, text(stay.function)},
                        seconds(stay.time));
  };
  if (file() != nullptr) file_->each<format::Stay>(SectionKind::Stays, keep, kMostStays);
  return result;
}

std::optional<format::Loops> Record::loops() {
  std::optional<format::Loops> result;
  const auto keep = [&](const format::Loops& loops) { result = loops; };
  if (file() != nullptr) file_->each<format::Loops>(SectionKind::Loops, keep, 1);
  return result;
}

std::vector<format::Novelty> Record::novelties() {
  constexpr size_t kMostNovelties = 4096;
  std::vector<format::Novelty> result;
  const auto keep = [&](const format::Novelty& each) {
    if (each.signature != 0) result.push_back(each);
  };
  if (file() != nullptr) file_->each<format::Novelty>(SectionKind::Novelties, keep, kMostNovelties);
  return result;
}

std::vector<format::Step> Record::steps() {
  constexpr size_t kMostSteps = 4096;
  std::vector<format::Step> result;
  const auto keep = [&](const format::Step& step) {
    if (step.number != 0) result.push_back(step);
  };
  if (file() != nullptr) file_->each<format::Step>(SectionKind::Steps, keep, kMostSteps);
  return result;
}

std::vector<format::Sample> Record::curve() {
  std::vector<format::Sample> result;
  const auto keep = [&](const format::Sample& sample) {
    if (sample.time != 0) result.push_back(sample);
  };
  if (file() != nullptr) file_->each<format::Sample>(SectionKind::Curve, keep, kMostEntries);
  std::ranges::sort(result, {}, &format::Sample::time);
  return result;
}

void each_record(const Processes& processes, const std::function<void(Record&)>& visit) {
  constexpr size_t kAhead = 16;
  for (size_t index = 0, fetched = 0; index < processes.size(); ++index) {
    for (; fetched < std::min(index + kAhead, processes.size()); ++fetched)
      Record(*processes[fetched]).prefetch_calls();
    Record record(*processes[index]);
    visit(record);
  }
}

}  // namespace cuguard::tool
