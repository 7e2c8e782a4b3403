#include "analysis/finding.h"

namespace cuguard::tool {

std::string_view cause_id(Cause cause) {
  switch (cause) {
    case Cause::Healthy:
      return "healthy";
    case Cause::Rescued:
      return "rescued";
    case Cause::LibraryOutOfMemory:
      return "library-out-of-memory";
    case Cause::ApplicationOutOfMemory:
      return "application-out-of-memory";
    case Cause::ReserveRefused:
      return "reserve-refused";
    case Cause::OtherProcessMemory:
      return "other-process-memory";
    case Cause::FftPlanGrowth:
      return "fft-plan-growth";
    case Cause::PinnedMemory:
      return "pinned-memory";
    case Cause::DeviceFault:
      return "device-fault";
    case Cause::DriverUnusable:
      return "driver-unusable";
    case Cause::LibraryTooOld:
      return "library-too-old";
    case Cause::LibraryMix:
      return "library-mix";
    case Cause::CudaAfterFork:
      return "cuda-after-fork";
    case Cause::DuplicateGpu:
      return "duplicate-gpu";
    case Cause::RankAbsent:
      return "rank-absent";
    case Cause::CollectiveMismatch:
      return "collective-mismatch";
    case Cause::TransportStall:
      return "transport-stall";
    case Cause::ShmFull:
      return "shm-full";
    case Cause::HostMemoryKill:
      return "host-memory-kill";
    case Cause::Killed:
      return "killed";
    case Cause::NativeCrash:
      return "native-crash";
    case Cause::ApplicationError:
      return "application-error";
    case Cause::Unknown:
      break;
  }
  return "unknown";
}

}  // namespace cuguard::tool
