// Whole stacks, written as notes that depend on no table which could be full. Signal-safe.
#pragma once

#include "python/frames.h"
#include "record/journal.h"
#include "stacks/walker.h"

namespace cuguard::stacks {

/// One thread's stack. It is too large for the stack of a signal handler.
struct ThreadStack {
  uint32_t thread;
  uint8_t flags;
  size_t count;
  std::array<Word, kMostNativeFrames> addresses;
  python::StackText python;

  std::span<const Word> native() const { return {addresses.data(), count}; }
};

/// Where a stack goes, and why it was taken.
struct StackLabel {
  record::Journal journal;
  uint32_t incident;
  format::StackReason reason;
};

/// Where a thread was interrupted, or the call that it is in.
struct Start {
  arch::Registers registers;
  Walker::Mode mode;
};

inline Text<64> task_file(uint32_t thread, const char* name) {
  return Text<64>() << "/proc/self/task/" << thread << '/' << name;
}

void capture(uint32_t thread, std::optional<Start> start, ThreadStack& stack);

void write_stack(const StackLabel& label, const ThreadStack& stack);

/// Where another thread is, without disturbing it: in the system call that blocks it, or else in
/// the wrapped call that it runs.
std::optional<Start> observe(uint32_t thread);

/// Calls `visit` with the id of each thread but the calling one and the housekeeper. That one must
/// run on during a death, since it may hold the lock that the last sync needs.
template <typename Visit>
void for_each_thread(Visit visit, const char* folder = "/proc/self/task") {
  constexpr size_t kLengthOffset = 16;  // In a linux_dirent64.
  constexpr size_t kNameOffset = 19;
  const File tasks(folder, O_RDONLY | O_DIRECTORY);
  alignas(8) std::array<char, 2048> buffer;
  const uint32_t self = thread_id();
  long size = 0;
  while (tasks &&
         (size = sys(SYS_getdents64, tasks.descriptor(), buffer.data(), buffer.size())) > 0) {
    for (size_t offset = 0; offset < static_cast<size_t>(size);
         offset += *as<uint16_t>(word(&buffer[offset + kLengthOffset]))) {
      const uint64_t thread = parse_number(&buffer[offset + kNameOffset]);
      if (thread != 0 && thread != self && thread != load(housekeeper_thread) &&
          thread != load(poller_thread))
        visit(static_cast<uint32_t>(thread));
    }
  }
}

/// Saves the stacks of all threads but the calling one, and sends none of them a signal. `first`,
/// if given, is where the thread `subject` is.
void save_all_stacks(format::StackReason reason, uint32_t incident, uint32_t subject = 0,
                     std::optional<Start> first = std::nullopt);

/// The housekeeper's: a survey has saved all stacks, and the process has not moved since.
inline PER_PROCESS bool has_standing_survey = false;

/// For the housekeeper's alarms. Only two sets are kept, and such a survey is worth more. It is
/// repeated as often as they ring.
inline void save_stacks_unless_surveyed(format::StackReason reason, uint32_t incident) {
  if (!has_standing_survey) save_all_stacks(reason, incident);
}

/// Such as "libtorch_cuda.so+0x1a2b".
void append_address(Word address, Message& message);

}  // namespace cuguard::stacks
