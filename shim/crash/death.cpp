#include "crash/death.h"

#include "base/deadline.h"
#include "base/files.h"
#include "crash/cpp_exception.h"
#include "crash/ending.h"
#include "crash/stop_threads.h"
#include "crash/summary.h"
#include "record/host.h"
#include "record/storage.h"

namespace cuguard::crash {
namespace {

using namespace format;
using record::Journal;
using stacks::Start;
using stacks::Walker;

constexpr uint64_t kFactsLimit = 2 * kSecond;
constexpr uint64_t kExceptionLimit = kSecond / 2;
constexpr uint64_t kThreadsLimit = 3 * kSecond;
constexpr uint64_t kSummaryLimit = kSecond / 2;
constexpr uint64_t kLongestDeath = 9500 * kMillisecond;
constexpr uint32_t kMostTerminationNotes = 4;
constexpr Word kOverflowReach = Word{64} << 10U;

struct Event {
  Delivery delivery;
  uint32_t thread;
  uint32_t incident;
  Ending ending;
  int value;

  Start start() const { return {delivery.registers, Walker::Mode::FromInterruption}; }
  bool is_termination() const { return delivery.info.si_signo == SIGTERM; }
  stacks::Occasion occasion() const {
    return {Journal::Ending, incident,
            is_termination() ? StackReason::Terminate : StackReason::Crash};
  }
};

// Not on a thread's stack, which an abandoned helper may outlive.
PER_PROCESS uint32_t dying_thread = 0;
PER_PROCESS Event death{};
PER_PROCESS stacks::ThreadStack culprit{};
PER_PROCESS stacks::ThreadStack bystander{};
PER_PROCESS uint32_t terminations = 0;
PER_PROCESS std::array<Event, kMostTerminationNotes> termination_events{};

void find_mapping(Word address, Text<1024>& mapping) {
  for_each_piece("/proc/self/maps", '\n', [&](std::string_view line) {
    const Word start = parse_number(line, 0, 16);
    if (address >= start && address < parse_number(after(line, line.find('-') + 1), 0, 16)) {
      mapping << line;
    }
    return mapping.empty() && start <= address;
  });
}

Room room_under(std::string_view mapping) {
  const std::string_view path = after(mapping, mapping.find('/'));
  // Shared memory is often unlinked at once, so ask its folder.
  if (path.rfind('/') == 0 || path.empty()) return {};
  return room_in((Text<1024>() << std::string_view(path.data(), path.rfind('/'))).c_str());
}

void write_signal_note(const Event& event) {
  const siginfo_t& info = event.delivery.info;
  SignalNote note{.incident = event.incident,
                  .thread = event.thread,
                  .signal = info.si_signo,
                  .code = info.si_code,
                  .stack_pointer = event.delivery.registers.sp,
                  .handled = event.delivery.handled};
  Text<1024> mapping;
  std::array<char, 32> buffer{};
  std::string_view sender;
  if (info.si_code > 0) {
    note.address = word(info.si_addr);
    note.stack_overflow = info.si_signo == SIGSEGV && info.si_code != SI_KERNEL &&
                          note.address + kOverflowReach - note.stack_pointer < 2 * kOverflowReach &&
                          !read_safely<char>(note.stack_pointer - arch::kPageSize);
    find_mapping(note.address, mapping);
  } else {
    note.sender_pid = static_cast<uint32_t>(info.si_pid);
    note.sender_uid = info.si_uid;
    sender = read_file((Text<48>() << "/proc/" << info.si_pid << "/comm").c_str(), buffer);
  }
  const Room room = info.si_signo == SIGBUS ? room_under(mapping.view()) : Room{};
  note.file_system_bytes = room.total;
  note.file_system_free_bytes = room.free;
  record::append(Journal::Ending, NoteKind::Signal, note,
                 {mapping.view(), take_until(sender, '\n')});
}

void write_facts(void* /*argument*/) {
  if (!record::open()) return;
  death.incident = record::next_incident();
  write_signal_note(death);
  set_ending(death.ending, death.value);
  record::sample_host();
  stacks::describe_known_modules();
  stacks::capture(death.thread, death.start(), culprit);
  culprit.flags |= kCulprit;
  stacks::write_stack(death.occasion(), culprit);
}

void write_other_threads(void* /*argument*/) {
  if (!death.is_termination()) stop_threads(death.thread);
  stacks::for_each_thread([](uint32_t thread) {
    if (thread == death.thread) return;
    const std::optional<Start> stopped = stopped_at(thread);
    stacks::capture(thread, stopped ? stopped : stacks::observe(thread), bystander);
    stacks::write_stack(death.occasion(), bystander);
  });
  stacks::for_each_library(nullptr);
}

void print_summary(void* /*argument*/) {
  if (death.is_termination()) {
    print_essentials_if_stranded();
  } else {
    print_crash_summary(death.delivery.info, culprit);
  }
}

}  // namespace

void record_death(const Delivery& delivery, Ending ending, int value) {
  if (delivery.info.si_signo == SIGTERM && !record::is_open()) return;
  const uint32_t self = thread_id();
  if (!replace(dying_thread, 0, self)) {
    if (load(dying_thread) != self) stay_stopped(delivery.registers, kLongestDeath);
    return;
  }
  const uint64_t deadline = from_now(kLongestDeath - kSummaryLimit);
  death = {delivery, self, 0, ending, value};
  run_with_deadline(write_facts, nullptr, kFactsLimit);
  if (!record::is_open()) return;
  // Before the other threads stop, since what() may need a lock that one of them holds.
  if (delivery.info.si_signo == SIGABRT) {
    run_with_deadline(write_cpp_exception, &death.thread, kExceptionLimit);
  }
  run_with_deadline(write_other_threads, nullptr, kThreadsLimit);
  const uint64_t left = deadline - std::min(deadline, monotonic_now());
  run_with_deadline([](void*) { record::close_storage({}); }, nullptr, left);
  run_with_deadline(print_summary, nullptr, kSummaryLimit);
}

void record_handled_termination(const Delivery& delivery) {
  if (!record::is_open() || load(terminations) >= kMostTerminationNotes) return;
  const uint32_t count = add(terminations, 1);
  if (count > kMostTerminationNotes) return;
  Event& noted = termination_events[count - 1];
  noted = {delivery, thread_id(), record::next_incident()};
  const auto write = [](void* argument) {
    const Event& event = *static_cast<Event*>(argument);
    write_signal_note(event);
    stacks::save_all_stacks(StackReason::Terminate, event.incident, event.thread, event.start());
  };
  run_with_deadline(write, &noted, kSecond);
}

bool yield_to_death() {
  const uint32_t dying = load(dying_thread);
  if (dying != 0 && dying != thread_id()) sleep_for(kLongestDeath);
  return dying != 0;
}

}  // namespace cuguard::crash
