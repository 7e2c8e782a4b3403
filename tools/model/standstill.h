// What the shim saw of a process that had stopped feeding its GPU: its threads, and its children's.
#pragma once

#include "cuguard/stalls.h"
#include "reader/record.h"

namespace cuguard::tool {

using format::Blocker;

struct Task {
  format::TaskNote note{};
  std::string name;
  std::string file;
  std::string mount;
  Stack stack;  ///< A child's has only Python frames.
  bool at_work = false;

  bool has(format::TaskFlag flag) const { return (note.flags & flag) != 0; }
  bool is_still() const { return !at_work && !has(format::kMoved); }
};

struct Standstill {
  format::StandstillNote note{};
  double time = 0;
  double resumed = kNever;
  Task feeder;
  std::vector<Task> threads;   ///< The process's others.
  std::vector<Task> children;  ///< The threads of its descendants.
  std::vector<format::HeldNote> holders;

  bool has(format::StandstillFlag flag) const { return (note.flags & flag) != 0; }
};

/// The last one that was seen by `until`, whether or not it has lasted.
std::optional<Standstill> last_standstill(Record& record, double until);

/// The same, if the feeder had stood at one line for the process's limit, and still did at `until`.
std::optional<Standstill> lasting_standstill(Record& record, double until);

/// How long the feeder of a lasting standstill had waited by `until`, with its GPU idle.
std::optional<double> idle_wait(Record& record, double until);

/// Whether the record shows that its host is busy or blocked with something other than its GPU.
bool host_is_elsewhere(Record& record, double until);

/// Whether the innermost Python frame lies in a file whose path has one of these parts.
bool stands_in(const std::vector<PythonFrame>& frames,
               std::initializer_list<std::string_view> parts);

/// The same for any of its Python frames.
bool passes_through(const Task& task, std::initializer_list<std::string_view> parts);

/// For a lock or a condition, with no time limit.
bool is_untimed(const Task& task);

/// In a queue, an event or a pool, where threads rest until they are given work.
bool awaits_work(const Task& task);

bool others_are_still(const Standstill& seen);

/// A Python thread that sleeps, reads or polls may yet release what the feeder waits for.
bool no_other_thread_can_act(const Standstill& seen);

}  // namespace cuguard::tool
