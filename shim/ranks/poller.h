// The housekeeper's questions about NCCL's events. A driver can hold one for as long as a hang
// lasts, so they have a thread of their own, and the heartbeat and the alarms go on.
#pragma once

namespace cuguard::ranks {

/// Has every communicator polled, and waits a moment for that. One whose answer stays out gets an
/// unanswered_time.
void poll_without_blocking();

}  // namespace cuguard::ranks
