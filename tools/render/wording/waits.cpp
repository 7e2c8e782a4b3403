#include "render/wording/waits.h"

#include <fmt/core.h>
#include <sys/wait.h>

#include <algorithm>

#include "model/chain.h"

namespace cuguard::tool {
namespace {

/// The threads and children at the end of the waits, by where they stand.
auto places_of_ends(const Progress& progress, Symbols& symbols) {
  const Process& process = *progress.process;
  std::vector<std::pair<std::string, std::vector<const Task*>>> places;
  for (const Task& task : progress.ends) {
    std::string place = wait_phrase(task, process) + at(site_text(task.stack, symbols));
    if (task.awaited == std::vector{progress.thread.note.pid} && task.note.lock_holder == 0)
      place += fmt::format(". Only {} holds the other end", short_name(process));
    const auto known =
        std::ranges::find_if(places, [&](auto& each) { return each.first == place; });
    (known != places.end() ? *known : places.emplace_back(place, std::vector<const Task*>()))
        .second.push_back(&task);
  }
  return places;
}

}  // namespace

std::string wait_phrase(const Task& task, const Process& process) {
  const std::string file = (task.file.empty() ? "a file" : task.file) +
                           (task.mount.empty() ? "" : ", on the mount " + task.mount);
  const uint32_t status = task.note.wait_status;
  if (task.computes && task.wait != WaitKind::Call) return "computing";
  if (task.has(format::kSends) && task.note.blocker == Blocker::Socket)
    return "writing to a socket that is full" + (task.file.empty() ? "" : ", to " + task.file);
  switch (task.wait) {
    case WaitKind::Gpu:
      return "waiting for its GPU";
    case WaitKind::Peers:
      return "waiting for other ranks";
    case WaitKind::Loader:
      return "waiting for its loader's workers";
    case WaitKind::Result:
      return task.note.blocker == Blocker::Child ? "waiting for a child"
                                                 : "waiting for a thread, a task or a child";
    case WaitKind::Exit:
      return "waiting while the process exits";
    case WaitKind::Lock:
      return "waiting for a lock";
    case WaitKind::Native:
      return "waiting for a lock or a condition";
    case WaitKind::Queue:
      return task.note.blocker == Blocker::Pipe || !task.awaited.empty()
                 ? "waiting on a pipe"
                 : "waiting on a queue or an event";
    case WaitKind::Sleep:
      return "asleep";
    case WaitKind::Socket:
      return "waiting on a socket" + (task.file.empty() ? "" : " to " + task.file);
    case WaitKind::Call:
      return "stuck in " + process.function(task.function).name;
    case WaitKind::File:
      return task.note.blocker == Blocker::Kernel
                 ? "blocked in the kernel, as by a page of a mapped file"
                 : "waiting for " + file;
    case WaitKind::FullPipe:
      return "writing to a pipe that is full";
    case WaitKind::Stopped:
      return "stopped by a signal";
    case WaitKind::Failed:
      return WIFSIGNALED(status) ? "ended by " + signal_name(WTERMSIG(status))
                                 : fmt::format("gone, having exited {}", WEXITSTATUS(status));
    case WaitKind::Input:
    case WaitKind::OwnFileLock:
      break;
    default:
      return "running";
  }
  if (task.note.blocker == Blocker::FileLock) {
    return "waiting for a lock on " + file +
           (task.note.lock_holder != 0 ? fmt::format(", which pid {} holds", task.note.lock_holder)
                                       : "");
  }
  if (task.note.blocker == Blocker::Listening) return "listening for a connection or a request";
  return task.note.blocker == Blocker::Device ? "waiting for a terminal or a device"
                                              : "waiting for events";
}

/// A clause, with the process as its subject.
std::string basis_text(const Progress& progress) {
  const Process& process = *progress.process;
  const bool now = process.state == State::Running;
  const auto verb = [now](const char* present, const char* past) {
    return std::string(now ? present : past);
  };
  const std::string is = verb("is ", "was ");
  const std::string waiting = is + wait_phrase(progress.thread, process);
  const std::string rate = size_text(static_cast<uint64_t>(progress.rate)) + " a second";
  switch (progress.basis) {
    case Basis::GpuWork:
      return is + (process.streams.empty() ? "making CUDA calls" : "keeping its GPU at work");
    case Basis::Bytes:
      return is + "reading or writing" + (progress.rate > 0 ? " " + rate : "");
    case Basis::Memory:
      return is + "filling host memory by " + rate;
    case Basis::NewCode:
      return is + "reaching code that it had not run";
    case Basis::NativeWork:
      return is + "computing in native threads or programs";
    case Basis::Debugger:
      return is + "under a debugger";
    case Basis::Spins:
      return progress.ends.empty()
                 ? is + "computing within the same few lines"
                 : fmt::format("{}waiting while a {} computes within the same few lines", is,
                               progress.root().is_child ? "child" : "thread");
    case Basis::Polls:
      return progress.ends.empty() ? is + "polling within the same few lines"
                                   : waiting + ", while another part of the job polls";
    case Basis::LongCall:
      return is + "in one call that keeps launching kernels";
    case Basis::InheritedLock:
      return is + "waiting for a child that inherited a held lock across a fork";
    case Basis::LostProducer:
      if (const auto& lost = progress.lost) {
        return fmt::format("{}waiting for a {} that had died of {}", is,
                           lost->process == &process ? "thread" : "child", lost->exception.type);
      }
      return is + (progress.ends.empty() ? "waiting for a pool's task that no worker has"
                                         : "waiting for another process, after a child had died");
    case Basis::Cycle:
      if (progress.ends.empty())
        return is + "in a deadlock with itself, " + wait_phrase(progress.thread, process);
      return fmt::format("{}in a deadlock with its child: {}, while the child {}{}", is,
                         wait_phrase(progress.thread, process), is,
                         wait_phrase(progress.root(), process));
    case Basis::DeadEnd:
      if (!progress.holders.empty()) return waiting + ", as a CUDA graph holds the communicator";
      if (progress.ends.empty()) return waiting + ", which nothing on record would end";
      return waiting + ", and whatever could end that " + is + "waiting too";
    default:
      return progress.thread.note.thread != 0 ? waiting : verb("was last seen", "was");
  }
}

/// The threads and children in which its wait ends, and what else keeps it there.
void add_ends(Wording& wording, const Progress& progress, Symbols& symbols) {
  const Process& process = *progress.process;
  const auto places = places_of_ends(progress, symbols);
  for (const auto& [place, tasks] :
       std::span(places).first(std::min(places.size(), kPlacesShown))) {
    const bool are_children = tasks[0]->is_child;
    Lines ids;
    for (const Task* task : tasks) {
      std::string id = std::to_string(are_children ? task->note.pid : task->note.thread);
      if (ids.empty() || ids.back() != id) ids.push_back(std::move(id));
    }
    const bool one = ids.size() == 1;
    wording.add(
        fmt::format("Its {}{} {} ({}): {}", tasks[0]->has(format::kForked) ? "forked " : "",
                    are_children ? (one ? "child" : "children") : (one ? "thread" : "threads"),
                    join(ids, ", ", 4), tasks[0]->name, place));
  }
  if (const auto& lost = progress.lost) {
    const Exception& error = lost->exception;
    wording.add(fmt::format("Its {} {} died{}, of {}",
                            lost->process == &process ? "thread" : "child", error.note.thread,
                            at(python_site(error.traceback, 1)), exception_text(error, 200)));
  }
  if (progress.basis == Basis::InheritedLock) {
    wording.add(
        "No thread of that child can release the lock. A fork copies a lock that another thread "
        "holds, and not that thread.");
  }
  for (const auto& [held, stack] :
       std::span(progress.holders).first(std::min(progress.holders.size(), kPlacesShown))) {
    wording.add(fmt::format("Graph {} is still alive, and holds the {} that was captured{}",
                            held.graph, process.function(held.call.function).name,
                            at(site_text(stack, symbols, 2))));
  }
}

/// Empty where the wait itself suggests none.
std::string blocked_remedy(const Progress& progress) {
  const Task& end = progress.root();
  if (progress.basis == Basis::InheritedLock) {
    return "start the workers without a fork (multiprocessing_context=\"spawn\" or "
           "\"forkserver\"), "
           "or make the lock anew in each worker.";
  }
  if (!progress.holders.empty()) {
    return "destroy every CUDA graph that captured the communicator first (in PyTorch, "
           "graph.reset() or del graph before destroy_process_group()).";
  }
  if (progress.lost) {
    return fmt::format("mend the {}{}, and pass a producer's errors on to whoever waits for it.",
                       progress.lost->exception.type,
                       at(python_site(progress.lost->exception.traceback, 1)));
  }
  if (progress.basis == Basis::Cycle && progress.thread.wait == WaitKind::OwnFileLock)
    return "release that file's lock before taking it again, or waiting for anything that needs "
           "it.";
  if (progress.basis == Basis::Cycle && end.wait != WaitKind::OwnFileLock) {
    if (!cannot_write(end) && !cannot_write(progress.thread))
      return "give every request its answer, and tell the child when no more will come.";
    return "read all of the child's pipes and queues while it runs, as communicate() or a thread "
           "does, and before waiting for its end. Send output that nobody reads to a file or "
           "DEVNULL.";
  }
  if (progress.basis == Basis::LostProducer) {
    return !progress.ends.empty()
               ? "mend what it died of, which the job's output may show, and make the wait check "
                 "that "
                 "its producers live."
               : "a worker probably died with that task, as when the host runs out of memory. "
                 "ProcessPoolExecutor raises an error then.";
  }
  if (progress.thread.wait == WaitKind::Exit && end.wait != WaitKind::File)
    return "end those threads and children before the program ends, or make them daemons.";
  switch (end.wait) {
    case WaitKind::Stopped:
      return fmt::format("let it go on: kill -CONT {}.", end.note.pid);
    case WaitKind::OwnFileLock:
      return "release that file's lock before waiting for anything that needs it.";
    case WaitKind::File:
      return "check that file system and its server, or whatever should write to that file.";
    case WaitKind::Socket:
      return "find out why the other end of that socket is silent, and give the wait a time limit.";
    case WaitKind::Call:
      return "look at the other threads' stacks for one that holds a lock of that library, and at "
             "dmesg for the driver.";
    case WaitKind::FullPipe:
      return progress.ends.empty()
                 ? "make the program at the other end of that pipe read it while the job runs, or "
                   "send the output to a file."
                 : "read the child's pipe or queue before waiting for its end, as communicate() "
                   "does.";
    case WaitKind::Lock:
    case WaitKind::Native:
      return "take locks in one order in all threads, and none twice.";
    default:
      if (progress.basis != Basis::DeadEnd || progress.ends.empty()) return {};
      return "find out what should end each of these waits. Usually one side skips a put or a "
             "signal on some path, as after a continue, a return or an error.";
  }
}

}  // namespace cuguard::tool
