// Waits on the host in words.
#include "render/wording/stalls.h"

#include <fmt/core.h>
#include <sys/wait.h>

#include <algorithm>

namespace cuguard::tool {
namespace {

using Kind = HostWait::Kind;

constexpr size_t kTasksShown = 3;

std::string blocker_text(const Task& task) {
  const std::string mount = task.mount.empty() ? "" : ", on the mount " + task.mount;
  switch (task.note.blocker) {
    case Blocker::Stopped:
      return "stopped by a signal";
    case Blocker::Lock:
    case Blocker::SharedLock:
      return "waiting for a lock or a condition";
    case Blocker::Sleep:
      return "asleep";
    case Blocker::Socket:
      return "waiting on a socket";
    case Blocker::Pipe:
      return "waiting on a pipe";
    case Blocker::FullPipe:
      return "writing to a pipe that is full";
    case Blocker::Failed: {
      const uint32_t status = task.note.wait_status;
      return WIFSIGNALED(status) ? "ended by " + signal_name(WTERMSIG(status))
                                 : fmt::format("exited {}", WEXITSTATUS(status));
    }
    case Blocker::Child:
      return "waiting for a child";
    case Blocker::File:
      return "waiting for the file " + task.file + mount;
    case Blocker::FileLock:
      return "waiting for a lock on " + task.file + mount;
    case Blocker::Kernel:
      return "blocked in the kernel, as by a page of a mapped file";
    default:
      return "standing still";
  }
}

void add_stuck(Lines& lines, const HostWait& wait, Symbols& symbols) {
  std::vector<std::pair<std::string, std::vector<const Task*>>> places;
  for (const Task& task : wait.stuck) {
    const std::string place = blocker_text(task) + at(site_text(task.stack, symbols));
    const auto known =
        std::ranges::find_if(places, [&](auto& each) { return each.first == place; });
    (known != places.end() ? *known : places.emplace_back(place, std::vector<const Task*>()))
        .second.push_back(&task);
  }
  for (const auto& [place, tasks] : std::span(places).first(std::min(places.size(), kTasksShown))) {
    const bool are_children = tasks[0]->note.pid != wait.process->header.pid;
    Lines ids;
    for (const Task* task : tasks)
      ids.push_back(std::to_string(are_children ? task->note.pid : task->note.thread));
    const bool one = ids.size() == 1;
    lines.push_back(
        fmt::format("Its {}{} {} ({}): {}", tasks[0]->has(format::kForked) ? "forked " : "",
                    are_children ? (one ? "child" : "children") : (one ? "thread" : "threads"),
                    join(ids, ", ", 4), tasks[0]->name, place));
  }
}

std::string what_text(const HostWait& wait) {
  const Task& feeder = wait.seen.feeder;
  switch (wait.kind) {
    case Kind::Teardown:
    case Kind::Call:
      return fmt::format(
          "is stuck in {}{}", wait.process->function(wait.function).name,
          wait.seen.holders.empty() ? "" : ", as a CUDA graph holds the communicator");
    case Kind::Children:
      return wait.inherited_lock ? "waits for a child that inherited a held lock across a fork"
                                 : "waits for child processes that make no progress";
    case Kind::Lost:
      if (wait.lost_thread) return "waits for another thread, after one has died";
      return wait.stuck.empty() ? "waits for a pool's task that no worker has"
                                : "waits for another process, after a child has died";
    case Kind::FullPipe:
      return wait.stuck.empty() ? "writes to a pipe that nobody reads"
                                : "waits for a child whose output nobody reads";
    case Kind::File: {
      const Task& task = wait.stuck.empty() ? feeder : wait.stuck[0];
      return task.file.empty() ? "is blocked in the kernel" : "waits for " + task.file;
    }
    case Kind::Lock:
      return "waits for a lock that no thread releases";
    case Kind::Exit:
      break;
  }
  return "is stuck while the process exits";
}

Lines host_wait_lines(const HostWait& wait, Symbols& symbols) {
  const Task& feeder = wait.seen.feeder;
  Lines lines;
  if (wait.kind == Kind::File && wait.stuck.empty())
    lines.push_back("The thread: " + blocker_text(feeder));
  add_stuck(lines, wait, symbols);
  if (const auto& lost = wait.lost_thread) {
    lines.push_back(fmt::format("Its thread {} died{}, of {}", lost->note.thread,
                                at(python_site(lost->traceback, 1)), exception_text(*lost, 200)));
  }
  if (wait.inherited_lock) {
    lines.emplace_back(
        "No thread of that child can release the lock. A fork copies a lock that another thread "
        "holds, and not that thread.");
  } else if (wait.kind == Kind::Children && wait.stuck.empty()) {
    lines.emplace_back("No child is at work, and none was seen inside a sample.");
  }
  Record record(*wait.process);
  for (const format::HeldNote& held :
       std::span(wait.seen.holders).first(std::min(wait.seen.holders.size(), kTasksShown))) {
    lines.push_back(fmt::format("Graph {} is still alive, and holds the {} that was captured{}",
                                held.graph, wait.process->function(held.call.function).name,
                                at(site_text(record.stack(held.call), symbols, 2))));
  }
  return lines;
}

std::string host_wait_remedy(const HostWait& wait) {
  const Task& end = wait.stuck.empty() ? wait.seen.feeder : wait.stuck[0];
  if (wait.inherited_lock) {
    return "start the workers without a fork (multiprocessing_context=\"spawn\" or "
           "\"forkserver\"), "
           "or make the lock anew in each worker.";
  }
  if (!wait.seen.holders.empty()) {
    return "destroy every CUDA graph that captured the communicator first (in PyTorch, "
           "graph.reset() or del graph before destroy_process_group()).";
  }
  if (end.note.blocker == Blocker::Stopped)
    return fmt::format("let it go on: kill -CONT {}.", end.note.pid);
  if (end.note.blocker == Blocker::FileLock) return "find who holds that lock, with lslocks.";
  if (end.note.blocker == Blocker::File || end.note.blocker == Blocker::Kernel)
    return "check that file system and its server, or whatever should write to that file.";
  switch (wait.kind) {
    case Kind::Teardown:
      return "make every rank end its communicators, and in the same order.";
    case Kind::Call:
      return "look at the other threads' stacks for one that holds a lock of that library, and at "
             "the kernel's log for the driver.";
    case Kind::Children:
      return "find out what the children wait for there, and give that wait a time limit.";
    case Kind::Lost:
      if (!wait.lost_thread && wait.stuck.empty())
        return "a worker probably died with that task, as when the host runs out of memory. "
               "ProcessPoolExecutor raises an error then.";
      return "mend what it died of, which the job's output may show, and make the wait check that "
             "its producers live.";
    case Kind::FullPipe:
      return wait.stuck.empty()
                 ? "check the program that reads that pipe, such as a collector of logs."
                 : "read the child's pipe or queue before waiting for its end, as communicate() "
                   "does.";
    case Kind::Exit:
      return "end those threads and children before the program ends, or make them daemons.";
    default:
      return "take locks in one order in all threads, and none twice.";
  }
}

}  // namespace

Lines straggler_lines(const std::vector<Straggler>& stragglers) {
  Lines lines;
  for (const Straggler& each : stragglers) {
    lines.push_back(fmt::format(
        "{} is late: the others waited about {} for it, {:.0f}% of the {} measured. {}",
        short_name(*each.process), duration_text(each.lost), 100 * each.lost / each.span,
        duration_text(each.span),
        each.site ? fmt::format("It spent {} more than they did at {}.",
                                duration_text(each.at_site), python_site({*each.site}, 1))
                  : "No Python line accounts for that: look at its GPU's clocks and its share of "
                    "the work."));
  }
  return lines;
}

template <>
Wording word(const HostStall& e, const RunContext& c) {
  const HostWait& wait = e.wait;
  const Process& process = *wait.process;
  const bool now = process.state == State::Running;
  const bool is_verdict = wait.certainty != HostWait::Certainty::Doubtful;
  const std::string site = at(site_text(wait.seen.feeder.stack, c.symbols));
  Wording result{
      .summary = fmt::format(
          "the GPU is idle{}, and the thread that fed it {}{}",
          e.processes.size() > 1 || !is_verdict ? " on " + names_or_count(e.processes) : "",
          what_text(wait), is_verdict ? "" : site),
      .remedy = (is_verdict ? "" : "if that is not meant to be, ") + host_wait_remedy(wait)};
  result.add(fmt::format("{} {} for {}{}", short_name(process), now ? "has stood" : "stood",
                         duration_text(wait.length), site));
  result.add(host_wait_lines(wait, c.symbols));
  result.add(fmt::format("Its GPU last had work at {}.",
                         date_text(process, seconds(wait.seen.note.since))));
  return result;
}

template <>
Wording word(const HostCollective& e, const RunContext& c) {
  const bool now = e.waiter->state == State::Running;
  const auto verb = [now](const Processes& all) {
    return !now ? "waited" : (all.size() == 1 ? "waits" : "wait");
  };
  Wording result;
  result.add(fmt::format("{} {} on the host in {}{}", names_text(e.waiters), verb(e.waiters),
                         e.collective, at(site_text(e.waiter_stack, c.symbols, 2))));
  if (!e.in_nccl.empty()) {
    result.add(fmt::format("{} {} in {}", names_text(e.in_nccl), verb(e.in_nccl),
                           wait_text(*c.analysis.outcomes.at(e.in_nccl[0]).waits[0])));
  }
  if (e.absent.empty() && !e.in_nccl.empty()) {
    result.summary =
        fmt::format("ranks wait for each other, some in {} and some in NCCL", e.collective);
    result.remedy = "make every rank issue its barriers and its GPU collectives in the same order.";
  } else if (e.absent.empty()) {
    result.summary = fmt::format("{} never ended, and {} left no dump", e.collective,
                                 ranks_text(c.run.missing_ranks));
    result.remedy = "look at the launcher's output for a rank that never touched its GPU.";
  } else {
    const Process& first = *e.absent[0];
    const std::string site = site_text(e.absent_stack, c.symbols);
    result.summary = fmt::format("{}never entered {}, which {} waited for",
                                 e.absent.size() == 1 ? "" : names_or_count(e.absent) + " ",
                                 e.collective, names_or_count(e.waiters));
    result.add(first.is_stopped     ? short_name(first) + " is stopped."
               : first.ended_well() ? short_name(first) + " had finished."
                                    : fmt::format("{} {} elsewhere{}", short_name(first),
                                                  now ? "is" : "was", at(site)));
    result.remedy = fmt::format(
        "find out why {} did not get there. If its work is meant to take that long, give the group "
        "a longer timeout, or do that work before the job.",
        names_or_count(e.absent));
    add_reason_for_absence(result, first, c);
  }
  if (e.waited >= 1)
    result.add(
        fmt::format("The wait {} {}.", now ? "has lasted" : "lasted", duration_text(e.waited)));
  return result;
}

bool add_reason_for_absence(Wording& wording, const Process& process, const RunContext& c) {
  if (process.is_stopped && process.state != State::Running) {
    wording.remedy = "find out what stopped it: a signal, a frozen cgroup or a debugger.";
    return true;
  }
  if (process.is_stopped) {
    wording.remedy =
        fmt::format("let it go on: kill -CONT {} on {}, thaw its cgroup, or leave the debugger.",
                    process.header.pid, process.host);
    return true;
  }
  const auto wait = find_host_wait(process, c.analysis.outcomes.at(&process).gave_up, c.symbols);
  if (!wait) return false;
  wording.add(fmt::format("There it {}.", what_text(*wait)));
  wording.add(host_wait_lines(*wait, c.symbols));
  if (wait->certainty == HostWait::Certainty::Doubtful) return false;
  wording.remedy = host_wait_remedy(*wait);
  return true;
}

}  // namespace cuguard::tool
