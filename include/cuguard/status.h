// What the status codes and enumerations of NVIDIA's libraries mean. Nothing here allocates or
// needs a CUDA header, so the shim can use it in a signal handler.
#pragma once

#include <cstddef>
#include <cstdint>

#include "cuguard/notes.h"
#include "cuguard/status_names.h"

namespace cuguard {
namespace names {

template <size_t Size>
constexpr const char* find(const std::array<Entry, Size>& table, int64_t value) {
  for (const Entry& entry : table) {
    if (entry.value == value) return entry.name;
  }
  return nullptr;
}

}  // namespace names

/// Such as "CUFFT_INTERNAL_ERROR"; nullptr when the code is unknown.
constexpr const char* status_name(format::Library library, int status) {
  switch (library) {
    case format::Library::Driver:
      return names::find(names::kDriver, status);
    case format::Library::Runtime:
      return names::find(names::kRuntime, status);
    case format::Library::Cufft:
      return names::find(names::kCufft, status);
    case format::Library::Cublas:
    case format::Library::CublasLt:
      return names::find(names::kCublas, status);
    case format::Library::Cudnn:
      return names::find(names::kCudnn, status);
    case format::Library::Cusolver:
      return names::find(names::kCusolver, status);
    case format::Library::Nccl:
      return names::find(names::kNccl, status);
    default:
      return nullptr;
  }
}

/// Whether the code itself says that an allocation failed. A starved library often says
/// INTERNAL_ERROR instead, and NCCL has no such code.
constexpr bool is_out_of_memory(format::Library library, int status) {
  switch (library) {
    case format::Library::Driver:
    case format::Library::Runtime:
    case format::Library::Cufft:
    case format::Library::Cusolver:
      return status == 2;
    case format::Library::Cublas:
    case format::Library::CublasLt:
      return status == 3;
    case format::Library::Cudnn:
      return status == 2 || status == 4003 || status == 4004;
    default:
      return false;
  }
}

/// Whether the error ruins the context, so that every later call returns it too. The runtime uses
/// the driver's numbers for these.
constexpr bool is_sticky(int driver_status) {
  switch (driver_status) {
    case 214:  // ECC_UNCORRECTABLE
    case 220:  // NVLINK_UNCORRECTABLE
    case 226:  // CONTAINED
    case 700:  // ILLEGAL_ADDRESS
    case 702:  // LAUNCH_TIMEOUT
    case 710:  // ASSERT
    case 714:  // HARDWARE_STACK_ERROR
    case 715:  // ILLEGAL_INSTRUCTION
    case 716:  // MISALIGNED_ADDRESS
    case 717:  // INVALID_ADDRESS_SPACE
    case 718:  // INVALID_PC
    case 719:  // LAUNCH_FAILED
    case 721:  // TENSOR_MEMORY_LEAK
    case 810:  // MPS_CLIENT_TERMINATED
    case 911:  // EXTERNAL_DEVICE
      return true;
    default:
      return false;
  }
}

/// The name of an argument's value, such as "R2C" or "float32"; nullptr when it has none.
constexpr const char* value_name(format::ArgumentType type, uint64_t value) {
  const auto number = static_cast<int64_t>(value);
  switch (type) {
    case format::ArgumentType::FftType:
      return names::find(names::kFftType, number);
    case format::ArgumentType::DataType:
      return names::find(names::kDataType, number);
    case format::ArgumentType::NcclType:
      return names::find(names::kNcclType, number);
    case format::ArgumentType::NcclReduction:
      return names::find(names::kNcclReduction, number);
    default:
      return nullptr;
  }
}

}  // namespace cuguard
