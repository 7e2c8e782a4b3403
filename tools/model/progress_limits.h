// The thresholds of the test of progress. Times are in seconds, and rates are per second over a
// survey's window, which is CUGUARD_HANG_AFTER.
#pragma once

#include <cstdint>

namespace cuguard::tool::progress_limits {

/// Less is a log, a heartbeat, or a status file that is read again and again.
inline constexpr double kBytesRate = 64 * 1024;
/// A computation that keeps its results shows by its memory, in however few lines it runs.
inline constexpr double kGrowthRate = 1024 * 1024;
/// The kernel may turn a few pages into a huge one at any time, so this much growth is no work.
inline constexpr double kHugePage = 2 * 1024 * 1024;
/// A thread computes when it uses this share of a processor, or is runnable in that share of the
/// samples, however little it is given.
inline constexpr double kProcessorShare = 0.1;
inline constexpr double kRunnableShare = 0.5;
/// It reaches new code when so many of the samples in which it had run were at a new stack.
inline constexpr double kNewCodeShare = 0.5;
/// Fewer samples than this show nothing of a thread that is not the GPU's.
inline constexpr uint32_t kTellingSamples = 3;

/// One that wakes once in a window may only have gone from one long wait to the next.
inline constexpr uint64_t kLeastPolls = 2;
/// A thread that wakes more often is busy with something. Timers wake less.
inline constexpr double kPollingRate = 3;
/// No wait for work has so short a time limit. One for Python's own lock has.
inline constexpr double kContendingRate = 50;
/// Sampling starts a little after the standstill, so this share of the limit counts as all of it.
inline constexpr double kWholeLimit = 0.9;

/// A call repeats itself when its step has lasted this many times as long as usual.
inline constexpr double kLongCallFactor = 100;
/// A consumer works through what was ready before it misses a producer that has died.
inline constexpr double kTimeToDrain = 60;
/// A process that is being ended leaves its line shortly before its death is noted.
inline constexpr double kLeavingLag = 1;

/// The least that a wait has lasted when it is why a process was ended, why it gave up by itself,
/// or why it aborted a communicator. A busy job always has an operation that is a little old.
inline constexpr double kBeforeAKill = 30;
inline constexpr double kBeforeGivingUp = 2;
inline constexpr double kBeforeAnAbort = 0.25;

}  // namespace cuguard::tool::progress_limits
