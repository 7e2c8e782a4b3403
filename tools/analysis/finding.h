// A cause, with what speaks for it and what to do about it. The verdict is one of these.
#pragma once

#include "analysis/stacks.h"

namespace cuguard::tool {

enum class Cause : uint8_t {
  Healthy,
  Rescued,
  LibraryOutOfMemory,
  ApplicationOutOfMemory,
  ReserveRefused,
  OtherProcessMemory,
  FftPlanGrowth,
  PinnedMemory,
  DeviceFault,
  DriverUnusable,
  LibraryTooOld,
  LibraryMix,
  CudaAfterFork,
  DuplicateGpu,
  RankAbsent,
  CollectiveMismatch,
  TransportStall,
  ShmFull,
  HostMemoryKill,
  Killed,
  NativeCrash,
  ApplicationError,
  Unknown,
};

/// The public id, such as "library-out-of-memory".
std::string_view cause_id(Cause cause);
inline bool is_failure(Cause cause) { return cause != Cause::Healthy && cause != Cause::Rescued; }

struct Finding {
  Cause cause = Cause::Unknown;
  std::string summary;
  Lines evidence;
  std::string remedy;
  const Process* process = nullptr;  ///< Where it showed, if in one process.
  std::optional<int> rank;           ///< The rank to blame.
  std::optional<double> time;        ///< On the clock of `process`.
  std::string site;                  ///< The one line of the job that it is tied to, if any.

  /// Adds a line of evidence, unless it is empty.
  void add(std::string line) {
    if (!line.empty()) evidence.push_back(std::move(line));
  }
};

}  // namespace cuguard::tool
