// Stream-ordered pools. They grow in steps, and keep what is freed until they are trimmed.
#include <algorithm>
#include <mutex>
#include <vector>

#include "sim/driver/card.h"
#include "sim/driver/memory.h"
#include "sim/driver/streams.h"

struct CUmemPoolHandle_st {
  int device = 0;
  uint64_t reserved = 0;
  uint64_t used = 0;
  uint64_t threshold = 0;
};

namespace sim {
namespace {

constexpr uint64_t kStep = 32 * kMiB;

std::mutex mutex;
/// The first ones are the devices' default pools.
auto& pools = *[] {
  auto* all = new std::vector<CUmemoryPool>;
  for (int device = 0; device < kMaxDevices; ++device) {
    all->push_back(new CUmemPoolHandle_st{device});
  }
  return all;
}();

uint64_t whole_steps(uint64_t bytes) { return (bytes + kStep - 1) / kStep * kStep; }

void trim(CUmemoryPool pool, uint64_t keep) {
  if (keep >= pool->reserved) return;
  const uint64_t kept = whole_steps(std::max(keep, pool->used));
  give(pool->device, pool->reserved - kept);
  pool->reserved = kept;
}

}  // namespace

void return_to_pool(const Allocation& allocation) {
  const std::lock_guard lock(mutex);
  allocation.pool->used -= allocation.bytes;
}

void release_idle_pools(int device) {
  const std::lock_guard lock(mutex);
  for (CUmemoryPool pool : pools) {
    if (pool->device == device) trim(pool, pool->threshold);
  }
}

}  // namespace sim

#ifndef SIM_OLD_DRIVER
using namespace sim;

CUresult cuDeviceGetDefaultMemPool(CUmemoryPool* pool, CUdevice device) {
  SIM_TRY(check_device(device));
  const std::lock_guard lock(mutex);
  *pool = pools[device];
  return CUDA_SUCCESS;
}

CUresult cuDeviceGetMemPool(CUmemoryPool* pool, CUdevice device) {
  return cuDeviceGetDefaultMemPool(pool, device);
}

CUresult cuMemPoolCreate(CUmemoryPool* pool, const CUmemPoolProps* properties) {
  if (pool == nullptr || properties == nullptr) return CUDA_ERROR_INVALID_VALUE;
  SIM_TRY(check_device(properties->location.id));
  const std::lock_guard lock(mutex);
  *pool = pools.emplace_back(new CUmemPoolHandle_st{properties->location.id});
  return CUDA_SUCCESS;
}

CUresult cuMemPoolGetAttribute(CUmemoryPool pool, CUmemPool_attribute attribute, void* value) {
  SIM_TRY(check_driver());
  if (pool == nullptr) return CUDA_ERROR_INVALID_VALUE;
  const std::lock_guard lock(mutex);
  const uint64_t* field = attribute == CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT ? &pool->reserved
                          : attribute == CU_MEMPOOL_ATTR_USED_MEM_CURRENT   ? &pool->used
                          : attribute == CU_MEMPOOL_ATTR_RELEASE_THRESHOLD  ? &pool->threshold
                                                                            : nullptr;
  if (field == nullptr) return CUDA_ERROR_INVALID_VALUE;
  *static_cast<uint64_t*>(value) = *field;
  return CUDA_SUCCESS;
}

CUresult cuMemPoolSetAttribute(CUmemoryPool pool, CUmemPool_attribute attribute, void* value) {
  SIM_TRY(check_driver());
  if (attribute != CU_MEMPOOL_ATTR_RELEASE_THRESHOLD) return CUDA_ERROR_INVALID_VALUE;
  const std::lock_guard lock(mutex);
  pool->threshold = *static_cast<uint64_t*>(value);
  return CUDA_SUCCESS;
}

CUresult cuMemPoolTrimTo(CUmemoryPool pool, size_t keep) {
  SIM_TRY(check_driver());
  if (pool == nullptr) return CUDA_ERROR_INVALID_VALUE;
  const std::lock_guard lock(mutex);
  trim(pool, keep);
  return CUDA_SUCCESS;
}

CUresult cuMemAllocFromPoolAsync(CUdeviceptr* address, size_t bytes, CUmemoryPool pool,
                                 CUstream stream) {
  SIM_TRY(check_context());
  if (address == nullptr || pool == nullptr) return CUDA_ERROR_INVALID_VALUE;
  if (is_capturing(stream)) {
    bytes = 0;  // The graph's own memory, which comes when the graph runs.
  } else {
    const std::lock_guard lock(mutex);
    if (bytes > total_bytes()) return out_of_memory("cuMemAllocAsync");
    const uint64_t needed = std::max(pool->reserved, whole_steps(pool->used + bytes));
    if (!take(pool->device, needed - pool->reserved)) return out_of_memory("cuMemAllocAsync");
    pool->reserved = needed;
    pool->used += bytes;
  }
  *address = remember({pool->device, bytes, pool});
  return CUDA_SUCCESS;
}

CUresult cuMemAllocAsync(CUdeviceptr* address, size_t bytes, CUstream stream) {
  SIM_TRY(check_context());
  CUmemoryPool pool = nullptr;
  SIM_TRY(cuDeviceGetMemPool(&pool, context_of(stream)->device));
  return cuMemAllocFromPoolAsync(address, bytes, pool, stream);
}

CUresult cuMemFreeAsync(CUdeviceptr address, CUstream /*stream*/) {
  SIM_TRY(check_context());
  return address == 0 ? CUDA_SUCCESS : forget(address);
}
#endif
