// Whether a job that still runs is hung, for how long, and whether it may only be slow.
#pragma once

#include "causes/arbiter.h"

namespace cuguard::tool {

/// Whether a process's own record shows a wait that may be part of a hang. It costs far less than
/// a judgement, and some process of a hung job always does.
bool is_overdue(const Process& process);

struct LiveHang {
  double length = 0;
  double overdue = 0;  ///< How long it has been a hang: beyond CUGUARD_HANG_AFTER.
  /// A process that the others wait for, and that computes or moves data. It may yet arrive.
  const Process* at_work = nullptr;
};

/// Empty unless the verdict is proven, and a living process is held up for ranks that give their
/// GPUs nothing to do. The verdict need not be a hang's: ranks also wait for one that has died.
std::optional<LiveHang> find_live_hang(const Judgement& judgement);

}  // namespace cuguard::tool
