// The bulky parts of one dump, read from its file when they are asked for: calls, stacks and the
// memory curve. When the file has gone, they are empty.
#pragma once

#include "cuguard/collectives.h"
#include "cuguard/steps.h"
#include "reader/process.h"

namespace cuguard::tool {

inline constexpr size_t kMostCalls = 1U << 20U;  ///< Of one dump; the newest are kept.
inline constexpr size_t kMostNotesOfAType = 16384;

struct NativeFrame {
  uint64_t address = 0;
  const Module* module = nullptr;
  bool is_return_address = true;
};

/// Frames are innermost first.
struct Stack {
  std::vector<PythonFrame> python;
  std::vector<NativeFrame> native;
  bool python_cut = false;
  bool native_cut = false;
};

struct ThreadStack {
  format::StackNote note{};
  double time = 0;
  std::string name;
  Stack stack;
};

struct Kernel {
  format::KernelNote note{};
  std::string name;  ///< Demangled.
};

class Record {
 public:
  explicit Record(const Process& process) : process_(process) {}

  const Process& process() const { return process_; }

  /// Visits the calls of one section, or of all three, in no order.
  void each_call(format::SectionKind kind, const std::function<void(const Call&)>& visit);
  void each_call(const std::function<void(const Call&)>& visit);
  /// The newest `limit` calls that `wanted` accepts, oldest first.
  std::vector<Call> last_calls(size_t limit, const std::function<bool(const Call&)>& wanted = {});
  /// The newest call of each thread, oldest first.
  std::vector<Call> last_of_threads();
  /// The calls that never returned, or have not yet, oldest first.
  std::vector<Call> open_calls();

  /// Has the calls and the launches fetched in the background.
  void prefetch_calls();

  Stack stack(uint32_t native_id, uint32_t python_id);
  Stack stack(const Call& call) { return stack(call.native_stack, call.python_stack); }
  /// The failing thread's whole stack where a note has it, else that of the call.
  Stack stack(const Failure& failure);
  /// The stacks of the newest incident that `wanted` accepts a note of.
  std::vector<ThreadStack> thread_stacks(
      const std::function<bool(const format::StackNote&, double time)>& wanted);
  /// Those that were taken together, under this number.
  std::vector<ThreadStack> incident_stacks(uint32_t incident);
  /// The frames of all its stacks, some more than once. Those of the newest incident come first.
  Stack all_frames();
  /// Of a 0.1.0 dump: the last kernels launched before an incident, or before the first that has
  /// any; last first.
  std::vector<Kernel> kernels(uint32_t incident);

  /// The notes of one type of notes.h, oldest first; the newest kMostNotesOfAType of them.
  template <typename Note>
  std::vector<Noted<Note>> notes() {
    std::vector<Noted<Note>> found;
    const auto trim = [&] {
      std::ranges::stable_sort(found, {}, &Noted<Note>::time);
      found.erase(found.begin(), found.begin() + less(found.size(), kMostNotesOfAType));
    };
    each_note<Note>([&](const Note& note, NoteView& view) {
      if (found.size() == 2 * kMostNotesOfAType) trim();
      found.push_back({{note, seconds(view.time)}, texts_of(view)});
    });
    trim();
    return found;
  }
  /// Visits them in no order, with their bytes, for a note that holds more than texts.
  template <typename Note, typename Visit>
  void each_note(Visit visit) {
    if (!process_.note_kinds.contains(Note::kKind) || file() == nullptr) return;
    file_->each_note([&](NoteView& view) {
      if (const auto note = view.as<Note>()) visit(*note, view);
    });
  }

  /// The newest `limit`, oldest first.
  std::vector<format::Launch> launches(size_t limit = SIZE_MAX);
  std::vector<format::Thread> threads();
  std::vector<format::Site> sites();  ///< Largest first.
  /// Where it was while it waited for no other rank, and for how long.
  std::vector<std::pair<PythonFrame, double>> stays();
  std::vector<format::Sample> curve();  ///< By time.
  std::vector<format::Novelty> novelties();
  std::optional<format::Loops> loops();
  std::vector<format::Step> steps();  ///< Of all loops, in no order.

 private:
  DumpFile* file();
  static std::vector<std::string> texts_of(NoteView& view);
  void index_codes();
  std::optional<PythonFrame> python_frame(uint64_t value);
  ThreadStack parse_stack(const format::StackNote& note, NoteView& view) const;

  const Process& process_;
  bool opened_ = false;
  std::unique_ptr<DumpFile> file_;
  /// The texts of the CodeNotes as they were read, and for each id where its own begin.
  std::string code_texts_;
  std::optional<std::vector<std::pair<uint32_t, uint32_t>>> codes_;
};

/// For reading the calls of many processes in order. The disk works on the next ones meanwhile.
void each_record(const Processes& processes, const std::function<void(Record&)>& visit);

}  // namespace cuguard::tool
