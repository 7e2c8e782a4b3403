// Follows the wait of a thread that has stopped feeding its GPU, and tells a hang from a job that
// has other things to do, or nothing.
#pragma once

#include "model/frames.h"
#include "model/standstill.h"

namespace cuguard::tool {

struct HostWait {
  enum class Kind : uint8_t {
    Teardown,  ///< Of a communicator.
    Call,      ///< Another wrapped call has not returned.
    Children,  ///< It waits for children, none of which gets anywhere.
    Lost,      ///< It waits on a queue or a pool, and a thread or a child has died.
    FullPipe,
    File,
    Lock,
    Exit,
  };
  /// A doubtful one is only a finding: it may be how the job is meant to wait.
  enum class Certainty : uint8_t { Doubtful, Likely, Proven };

  const Process* process = nullptr;
  Kind kind = Kind::Lock;
  Certainty certainty = Certainty::Doubtful;
  Standstill seen;
  double length = 0;
  uint16_t function = 0;    ///< For Teardown and Call.
  std::vector<Task> stuck;  ///< What it waits for: children's main threads, or its own threads.
  /// The first of them waits for a lock that no thread of its forked process could release.
  bool inherited_lock = false;
  std::optional<Exception> lost_thread;  ///< For Lost, when it is no child: what it died of.
};

/// Empty for a process that works, or that waits as a server, a prompt or a debugger does.
std::optional<HostWait> find_host_wait(const Process& process, double until, Symbols& symbols);
/// It opens no library, and so costs far less.
bool has_proven_host_wait(const Process& process, double until);

/// A barrier or a collective of Gloo's or MPI's that a stack stands in, such as "barrier" or
/// "MPI_Allreduce"; else empty.
std::string host_collective(const Stack& stack, Symbols& symbols);

}  // namespace cuguard::tool
