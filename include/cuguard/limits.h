// Every table of the shim that can fill: its size, and the one thing that happens when it is full.
// The shim marks each limit that it reaches in the dump's Limits section, and the tool reads there
// what the record could not see.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <string_view>

namespace cuguard::format {

/// Stored: the index of its LimitMark.
enum class Limit : uint8_t {
  Frames = 0,
  PythonFunctions = 1,
  Modules = 2,
  FactNotes = 3,
  FailureNotes = 4,
  DenialNotes = 5,
  EventNotes = 6,
  SnapshotNotes = 7,
  EndingNotes = 8,
  Calls = 9,
  Threads = 10,
  Devices = 11,
  Holders = 12,
  Sites = 13,
  Allocations = 14,
  Plans = 15,
  Pools = 16,
  Captures = 17,
  Communicators = 18,
  Peers = 19,
  Shrinks = 20,
  Kernels = 21,
  StackCache = 22,
  Routes = 23,
  BoundStubs = 24,
  Launches = 25,
  Streams = 26,
  KernelNames = 27,
  SuspectNotes = 28,
  GraphEntries = 29,
  RepeatNotes = 30,
  EndedCommunicators = 31,
};

enum class WhenFull : uint8_t {
  DropsNew,     ///< What comes later is not recorded.
  Reuses,       ///< What is gone makes room. What finds none even so is not recorded.
  DropsOld,     ///< The oldest makes room.
  DropsMiddle,  ///< The first and the last ones stay.
  Slows,        ///< Nothing is lost, but calls cost more.
};

struct LimitInfo {
  Limit id;
  std::string_view name;  ///< What the table holds, in the plural.
  size_t capacity;        ///< kByRecordSize, or a number of entries.
  WhenFull when_full;
};

/// The table takes a share of CUGUARD_RECORD_SIZE.
inline constexpr size_t kByRecordSize = 0;

// clang-format off
inline constexpr auto kLimits = std::to_array<LimitInfo>({
    {Limit::Frames,          "stack frames",              kByRecordSize, WhenFull::Reuses},
    {Limit::PythonFunctions, "Python functions",          kByRecordSize, WhenFull::Reuses},
    {Limit::Modules,         "modules",                   2048,          WhenFull::Reuses},
    {Limit::FactNotes,       "facts",                     kByRecordSize, WhenFull::DropsNew},
    {Limit::FailureNotes,    "failures",                  kByRecordSize, WhenFull::DropsMiddle},
    {Limit::DenialNotes,     "denied allocations",        kByRecordSize, WhenFull::DropsOld},
    {Limit::EventNotes,      "rescues and waits",         kByRecordSize, WhenFull::DropsMiddle},
    {Limit::SnapshotNotes,   "saved stacks",              kByRecordSize, WhenFull::Reuses},
    {Limit::EndingNotes,     "notes on the ending",       kByRecordSize, WhenFull::DropsNew},
    {Limit::Calls,           "calls under way",           kByRecordSize, WhenFull::Reuses},
    {Limit::Threads,         "threads",                   512,           WhenFull::Reuses},
    {Limit::Devices,         "GPUs",                      64,            WhenFull::DropsNew},
    {Limit::Holders,         "holders of memory",         256,           WhenFull::Reuses},
    {Limit::Sites,           "allocation sites",          1024,          WhenFull::Reuses},
    {Limit::Allocations,     "live allocations",          1'572'864,     WhenFull::Reuses},
    {Limit::Plans,           "live FFT plans",            1'572'864,     WhenFull::Reuses},
    {Limit::Pools,           "stream-ordered pools",      256,           WhenFull::Reuses},
    {Limit::Captures,        "open captures",             256,           WhenFull::DropsOld},
    {Limit::Communicators,   "communicators",             512,           WhenFull::Reuses},
    {Limit::Peers,           "peers",                     kByRecordSize, WhenFull::Reuses},
    {Limit::Shrinks,         "shrunk communicators",      1024,          WhenFull::Reuses},
    {Limit::Kernels,         "kernels",                   16'384,        WhenFull::Reuses},
    {Limit::StackCache,      "known stacks",              16'384,        WhenFull::Slows},
    {Limit::Routes,          "call sites",                8192,          WhenFull::Slows},
    {Limit::BoundStubs,      "functions found by name",   2048,          WhenFull::DropsNew},
    {Limit::Launches,        "launches",                  4096,          WhenFull::DropsOld},
    {Limit::Streams,         "streams",                   128,           WhenFull::Reuses},
    {Limit::KernelNames,     "kernels' names",            kByRecordSize, WhenFull::Reuses},
    {Limit::SuspectNotes,    "suspect launches",          kByRecordSize, WhenFull::Reuses},
    {Limit::GraphEntries,    "entries of graphs",         131'072,       WhenFull::Reuses},
    {Limit::RepeatNotes,     "repeated failures",         kByRecordSize, WhenFull::DropsOld},
    {Limit::EndedCommunicators, "ended communicators",    512,           WhenFull::DropsOld},
});
// clang-format on

constexpr const LimitInfo& limit_info(Limit limit) { return kLimits[static_cast<size_t>(limit)]; }
constexpr size_t capacity(Limit limit) { return limit_info(limit).capacity; }

static_assert([] {
  for (size_t index = 0; index < kLimits.size(); ++index) {
    if (static_cast<size_t>(kLimits[index].id) != index) return false;
  }
  return true;
}());

/// An entry of the Limits section. Dumps of cuguard 0.1.0 have no such section.
struct LimitMark {
  uint64_t count;  ///< How often the table was found full.
};

}  // namespace cuguard::format
