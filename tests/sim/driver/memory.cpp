#include "sim/driver/memory.h"

#include <atomic>
#include <chrono>
#include <map>
#include <mutex>
#include <thread>

#include "sim/driver/card.h"
#include "sim/driver/streams.h"

namespace sim {
namespace {

constexpr uint64_t kAlignment = 512;

std::mutex mutex;
auto& allocations = *new std::map<CUdeviceptr, Allocation>;
auto& pinned = *new std::map<void*, uint64_t>;
CUdeviceptr next_address = 0x2000'0000'0000;
uint64_t pinned_bytes = 0;
std::atomic<uint64_t> next_free_milliseconds = 0;

uint64_t aligned(uint64_t bytes) { return (bytes + kAlignment - 1) / kAlignment * kAlignment; }

CUresult pin(const char* function, void* memory, uint64_t bytes) {
  static const uint64_t limit = setting("SIM_PINNED", 4 * kGiB);
  const std::lock_guard lock(mutex);
  if (memory == nullptr || bytes > limit - pinned_bytes) return out_of_memory(function);
  pinned_bytes += pinned[memory] = bytes;
  return CUDA_SUCCESS;
}

CUresult unpin(void* memory) {
  SIM_TRY(check_context());
  const std::lock_guard lock(mutex);
  const auto entry = pinned.extract(memory);
  if (entry.empty()) return CUDA_ERROR_INVALID_VALUE;
  pinned_bytes -= entry.mapped();
  return CUDA_SUCCESS;
}

}  // namespace

CUdeviceptr remember(const Allocation& allocation) {
  const std::lock_guard lock(mutex);
  const CUdeviceptr address = next_address;
  next_address += aligned(allocation.bytes + 1);
  allocations[address] = allocation;
  return address;
}

CUresult forget(CUdeviceptr address) {
  const std::lock_guard lock(mutex);
  const auto entry = allocations.extract(address);
  if (entry.empty()) return CUDA_ERROR_INVALID_VALUE;
  const Allocation& allocation = entry.mapped();
  if (allocation.pool != nullptr) {
    return_to_pool(allocation);
  } else {
    give(allocation.device, allocation.bytes);
  }
  return CUDA_SUCCESS;
}

}  // namespace sim

using namespace sim;

CUresult cuMemGetInfo_v2(size_t* free, size_t* total) {
  SIM_TRY(check_context());
  if (free != nullptr) *free = free_bytes(current_context()->device);
  if (total != nullptr) *total = total_bytes();
  return CUDA_SUCCESS;
}

CUresult cuMemAlloc_v2(CUdeviceptr* address, size_t bytes) {
  SIM_TRY(check_context());
  if (address == nullptr || bytes == 0) return CUDA_ERROR_INVALID_VALUE;
  SIM_TRY(check_no_capture());
  SIM_TRY(take_for("cuMemAlloc", bytes));
  *address = remember({current_context()->device, bytes});
  return CUDA_SUCCESS;
}

CUresult cuMemAllocPitch_v2(CUdeviceptr* address, size_t* pitch, size_t width, size_t height,
                            unsigned /*element_size*/) {
  if (pitch == nullptr) return CUDA_ERROR_INVALID_VALUE;
  *pitch = aligned(width);
  return cuMemAlloc_v2(address, *pitch * height);
}

CUresult cuMemAllocManaged(CUdeviceptr* address, size_t bytes, unsigned /*flags*/) {
  SIM_TRY(check_context());
  if (address == nullptr || bytes == 0) return CUDA_ERROR_INVALID_VALUE;
  *address = remember({current_context()->device, 0});  // Its pages come when they are touched.
  return CUDA_SUCCESS;
}

void sim_next_free_takes(uint64_t milliseconds) { next_free_milliseconds = milliseconds; }

CUresult cuMemFree_v2(CUdeviceptr address) {
  if (address == 0) return check_context();
  std::this_thread::sleep_for(std::chrono::milliseconds(next_free_milliseconds.exchange(0)));
  SIM_TRY(wait_for_context());
  return forget(address);
}

// It names its device, and needs no context.
CUresult cuMemCreate(CUmemGenericAllocationHandle* handle, size_t bytes,
                     const CUmemAllocationProp* properties, unsigned long long /*flags*/) {
  SIM_TRY(check_driver());
  if (handle == nullptr || properties == nullptr) return CUDA_ERROR_INVALID_VALUE;
  constexpr unsigned kFabric = 8;
  if ((properties->requestedHandleTypes & kFabric) != 0) return CUDA_ERROR_NOT_PERMITTED;
  if (bytes == 0) return CUDA_ERROR_INVALID_VALUE;
  Allocation allocation{0, 0};
  if (properties->location.type == CU_MEM_LOCATION_TYPE_DEVICE) {
    allocation = {properties->location.id, bytes};
    SIM_TRY(check_device(allocation.device));
    if (!take(allocation.device, bytes)) return out_of_memory(__func__);
  }
  *handle = remember(allocation);
  return CUDA_SUCCESS;
}

CUresult cuMemRelease(CUmemGenericAllocationHandle handle) {
  SIM_TRY(check_driver());
  return forget(handle);
}

CUresult cuMemHostAlloc(void** result, size_t bytes, unsigned /*flags*/) {
  SIM_TRY(check_context());
  if (result == nullptr) return CUDA_ERROR_INVALID_VALUE;
  void* memory = malloc(bytes);
  const CUresult status = pin(__func__, memory, bytes);
  if (status == CUDA_SUCCESS) {
    *result = memory;
  } else {
    free(memory);
  }
  return status;
}

CUresult cuMemAllocHost_v2(void** result, size_t bytes) { return cuMemHostAlloc(result, bytes, 0); }

CUresult cuMemFreeHost(void* memory) {
  SIM_TRY(unpin(memory));
  free(memory);
  return CUDA_SUCCESS;
}

CUresult cuMemHostRegister_v2(void* memory, size_t bytes, unsigned /*flags*/) {
  SIM_TRY(check_context());
  return memory == nullptr ? CUDA_ERROR_INVALID_VALUE : pin(__func__, memory, bytes);
}

CUresult cuMemHostGetDevicePointer_v2(CUdeviceptr* address, void* memory, unsigned /*flags*/) {
  *address = reinterpret_cast<CUdeviceptr>(memory);
  return check_context();
}

CUresult cuMemHostUnregister(void* memory) { return unpin(memory); }

CUresult cuMemsetD8_v2(CUdeviceptr /*address*/, unsigned char /*value*/, size_t /*count*/) {
  return check_context();
}

CUresult cuMemcpy(CUdeviceptr /*to*/, CUdeviceptr /*from*/, size_t /*bytes*/) {
  return wait_for_context();
}
