// cuGetProcAddress at both its signatures, and the per-thread forms that it can give.
#include <cstring>

#include "sim/driver/context.h"

#undef cuGetProcAddress

namespace {

std::atomic<uint64_t> per_thread_calls;

template <typename Argument>
Argument for_this_thread(Argument argument) {
  return argument;
}

CUstream for_this_thread(CUstream stream) {
  return stream == nullptr ? CU_STREAM_PER_THREAD : stream;
}

template <auto kFunction, typename... Arguments>
CUresult per_thread(Arguments... arguments) {
  ++per_thread_calls;
  return kFunction(for_this_thread(arguments)...);
}

}  // namespace

uint64_t sim_per_thread_calls() { return per_thread_calls; }

SIM_EXPORT CUresult cuStreamSynchronize_ptsz(CUstream stream) {
  return per_thread<cuStreamSynchronize>(stream);
}

SIM_EXPORT CUresult cuStreamBeginCapture_v2_ptsz(CUstream stream, CUstreamCaptureMode mode) {
  return per_thread<cuStreamBeginCapture_v2>(stream, mode);
}

SIM_EXPORT CUresult cuStreamEndCapture_ptsz(CUstream stream, CUgraph* graph) {
  return per_thread<cuStreamEndCapture>(stream, graph);
}

SIM_EXPORT CUresult cuLaunchKernel_ptsz(CUfunction function, unsigned grid_x, unsigned grid_y,
                                        unsigned grid_z, unsigned x, unsigned y, unsigned z,
                                        unsigned shared, CUstream stream, void** parameters,
                                        void** extra) {
  return per_thread<cuLaunchKernel>(function, grid_x, grid_y, grid_z, x, y, z, shared, stream,
                                    parameters, extra);
}

#ifndef SIM_OLD_DRIVER
SIM_EXPORT CUresult cuMemAllocAsync_ptsz(CUdeviceptr* address, size_t bytes, CUstream stream) {
  return per_thread<cuMemAllocAsync>(address, bytes, stream);
}

SIM_EXPORT CUresult cuMemFreeAsync_ptsz(CUdeviceptr address, CUstream stream) {
  return per_thread<cuMemFreeAsync>(address, stream);
}
#endif

SIM_EXPORT CUresult cuGetProcAddress(const char* name, void** function, int version,
                                     cuuint64_t flags) {
  return cuGetProcAddress_v2(name, function, version, flags, nullptr);
}

SIM_EXPORT CUresult cuDeviceGetUuid_v2(CUuuid* uuid, CUdevice device);
SIM_EXPORT CUresult cuFuncGetName(const char** name, CUfunction function);
SIM_EXPORT CUresult cuKernelGetName(const char** name, CUkernel kernel);
SIM_EXPORT CUresult cuLogsDumpToMemory(unsigned*, char*, size_t*, unsigned);

namespace {

struct EntryPoint {
  const char* name;
  int since;
  void* function;
  void* per_thread_function = nullptr;
};

/// The 32-bit form from before CUDA 3.2, which a hook for the 64-bit one must leave alone.
CUresult first_mem_alloc(unsigned* /*address*/, unsigned /*bytes*/) {
  return CUDA_ERROR_NOT_SUPPORTED;
}

#define ENTRY(name, since, suffix) \
  { #name, since, reinterpret_cast < void*>(name##suffix) }
#define STREAM_ENTRY(name, since, suffix)                  \
  {                                                        \
#name, since, reinterpret_cast < void*>(name##suffix), \
        reinterpret_cast < void*>(name##suffix##_ptsz)     \
  }

// Where a name has several versions, the newest comes first.
// clang-format off
const EntryPoint kEntryPoints[] = {
    ENTRY(cuGetProcAddress, 12000, _v2), ENTRY(cuGetProcAddress, 11030, ),
    ENTRY(cuInit, 2000, ), ENTRY(cuDriverGetVersion, 2020, ),
    ENTRY(cuDeviceGet, 2000, ), ENTRY(cuDeviceGetCount, 2000, ), ENTRY(cuDeviceGetName, 2000, ),
    ENTRY(cuDeviceGetUuid, 11040, _v2), ENTRY(cuDeviceGetPCIBusId, 4010, ),
    ENTRY(cuDeviceTotalMem, 3020, _v2), ENTRY(cuDeviceGetAttribute, 2000, ),
    ENTRY(cuDevicePrimaryCtxRetain, 7000, ), ENTRY(cuDevicePrimaryCtxRelease, 11000, _v2),
    ENTRY(cuDevicePrimaryCtxGetState, 7000, ),
    ENTRY(cuCtxGetCurrent, 4000, ), ENTRY(cuCtxSetCurrent, 4000, ), ENTRY(cuCtxGetDevice, 2000, ),
    ENTRY(cuCtxPushCurrent, 4000, _v2), ENTRY(cuCtxPopCurrent, 4000, _v2),
    ENTRY(cuCtxSynchronize, 2000, ),
    ENTRY(cuMemGetInfo, 3020, _v2), ENTRY(cuMemAlloc, 3020, _v2),
    {"cuMemAlloc", 2000, reinterpret_cast<void*>(first_mem_alloc)},
    ENTRY(cuMemAllocPitch, 3020, _v2), ENTRY(cuMemAllocManaged, 6000, ), ENTRY(cuMemFree, 3020, _v2),
    ENTRY(cuMemCreate, 10020, ), ENTRY(cuMemRelease, 10020, ),
    ENTRY(cuMemHostAlloc, 2020, ), ENTRY(cuMemAllocHost, 3020, _v2), ENTRY(cuMemFreeHost, 2000, ),
    ENTRY(cuMemHostRegister, 6050, _v2), ENTRY(cuMemHostUnregister, 4000, ),
    ENTRY(cuMemsetD8, 3020, _v2), ENTRY(cuMemcpy, 4000, ),
    ENTRY(cuStreamCreate, 2000, ), ENTRY(cuStreamCreateWithPriority, 5050, ),
    ENTRY(cuStreamDestroy, 4000, _v2), ENTRY(cuStreamGetCtx, 9020, ), ENTRY(cuStreamQuery, 2000, ),
    STREAM_ENTRY(cuStreamSynchronize, 2000, ),
    ENTRY(cuEventCreate, 2000, ), ENTRY(cuEventDestroy, 4000, _v2), ENTRY(cuEventRecord, 2000, ),
    ENTRY(cuEventQuery, 2000, ), ENTRY(cuEventSynchronize, 2000, ),
    ENTRY(cuThreadExchangeStreamCaptureMode, 10010, ), ENTRY(cuStreamIsCapturing, 10000, ),
    STREAM_ENTRY(cuStreamBeginCapture, 10010, _v2), STREAM_ENTRY(cuStreamEndCapture, 10000, ),
    ENTRY(cuGraphInstantiateWithFlags, 11040, ), ENTRY(cuGraphLaunch, 10000, ),
    ENTRY(cuModuleLoadData, 2000, ), ENTRY(cuModuleGetFunction, 2000, ),
    ENTRY(cuLibraryLoadData, 12000, ), ENTRY(cuLibraryGetKernel, 12000, ),
    ENTRY(cuKernelGetFunction, 12000, ), ENTRY(cuFuncGetName, 12030, ),
    ENTRY(cuKernelGetName, 12030, ),
    STREAM_ENTRY(cuLaunchKernel, 4000, ), ENTRY(cuLaunchKernelEx, 11060, ),
#ifndef SIM_OLD_DRIVER
    ENTRY(cuDeviceGetDefaultMemPool, 11020, ), ENTRY(cuDeviceGetMemPool, 11020, ),
    ENTRY(cuMemPoolCreate, 11020, ), ENTRY(cuMemPoolGetAttribute, 11020, ),
    ENTRY(cuMemPoolSetAttribute, 11020, ), ENTRY(cuMemPoolTrimTo, 11020, ),
    ENTRY(cuMemAllocFromPoolAsync, 11020, ),
    STREAM_ENTRY(cuMemAllocAsync, 11020, ), STREAM_ENTRY(cuMemFreeAsync, 11020, ),
    ENTRY(cuLogsDumpToMemory, 12090, ),
#endif
};
// clang-format on

}  // namespace

CUresult cuGetProcAddress_v2(const char* name, void** function, int version, cuuint64_t flags,
                             CUdriverProcAddressQueryResult* outcome) {
  if (name == nullptr || function == nullptr) return CUDA_ERROR_INVALID_VALUE;
  *function = nullptr;
  for (const EntryPoint& entry : kEntryPoints) {
    if (entry.since > version || strcmp(entry.name, name) != 0) continue;
    const bool wants_per_thread = (flags & CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM) != 0;
    *function = wants_per_thread && entry.per_thread_function != nullptr ? entry.per_thread_function
                                                                         : entry.function;
    break;
  }
  if (outcome != nullptr) {
    *outcome =
        *function != nullptr ? CU_GET_PROC_ADDRESS_SUCCESS : CU_GET_PROC_ADDRESS_SYMBOL_NOT_FOUND;
  }
  return *function != nullptr ? CUDA_SUCCESS : CUDA_ERROR_NOT_FOUND;
}
