// A signal with the default action ends a process even while its threads are in a killable wait
// (vfork, a dead file server). One that is caught waits for the thread. This ends such a process in
// the kernel's place, since it is only the shim that catches the signal.
#pragma once

namespace cuguard::crash {

/// For one thread, which blocks signals, every tenth of a second or so. It does not return when a
/// signal has waited since the last call, and would have ended the process without the shim.
void deliver_stuck_termination();

}  // namespace cuguard::crash
