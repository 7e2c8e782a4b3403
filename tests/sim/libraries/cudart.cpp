// The runtime. Its error codes are the driver's, and a kernel's address is its name as a C string.
#include <cuda_runtime_api.h>

#include <map>
#include <mutex>
#include <utility>

#include "sim/libraries/driver_link.h"

using namespace sim;

namespace {

constexpr uint64_t kKernelBytes = 2 * kMiB;

thread_local cudaError_t last_error = cudaSuccess;
std::mutex loading;

cudaError_t noted(CUresult status) {
  const auto error = status == CUDA_ERROR_STUB_LIBRARY ? cudaErrorInsufficientDriver
                                                       : static_cast<cudaError_t>(status);
  if (error != cudaSuccess && error != cudaErrorNotReady) last_error = error;
  return error;
}

template <typename Function, typename... Arguments>
cudaError_t forward(const Function& function, Arguments... arguments) {
  const CUresult status = attach();
  if (status != CUDA_SUCCESS) return noted(status);
  return noted(function == nullptr ? CUDA_ERROR_NOT_SUPPORTED : function(arguments...));
}

CUdeviceptr address(const void* pointer) { return reinterpret_cast<CUdeviceptr>(pointer); }
CUdeviceptr* address_of(void** pointer) { return reinterpret_cast<CUdeviceptr*>(pointer); }

/// With SIM_RUNTIME_LOCK, cudaFree waits while another thread's launch loads a kernel.
std::unique_lock<std::mutex> runtime_lock() {
  static const bool wanted = setting("SIM_RUNTIME_LOCK", 0) != 0;
  static std::mutex mutex;
  return wanted ? std::unique_lock(mutex) : std::unique_lock<std::mutex>();
}

LazyKernel& kernel_named(const void* name) {
  static auto& kernels = *new std::map<const void*, LazyKernel>;
  const std::lock_guard lock(loading);
  return kernels.try_emplace(name, static_cast<const char*>(name), kKernelBytes).first->second;
}

}  // namespace

cudaError_t cudaGetLastError() { return std::exchange(last_error, cudaSuccess); }
cudaError_t cudaPeekAtLastError() { return last_error; }

const char* cudaGetErrorString(cudaError_t error) {
  switch (error) {
    case cudaSuccess:
      return "no error";
    case cudaErrorMemoryAllocation:
      return "out of memory";
    case cudaErrorInitializationError:
      return "initialization error";
    case cudaErrorInsufficientDriver:
      return "CUDA driver version is insufficient for CUDA runtime version";
    case cudaErrorNoDevice:
      return "no CUDA-capable device is detected";
    case cudaErrorIllegalAddress:
      return "an illegal memory access was encountered";
    case cudaErrorAssert:
      return "device-side assert triggered";
    default:
      return "unrecognized error code";
  }
}

cudaError_t cudaRuntimeGetVersion(int* version) {
  *version = 13000;
  return cudaSuccess;
}

cudaError_t cudaGetDeviceCount(int* count) {
  const CUresult status = start_driver();
  return noted(status == CUDA_SUCCESS ? driver.cuDeviceGetCount(count) : status);
}

cudaError_t cudaSetDevice(int device) { return noted(use_device(device)); }

cudaError_t cudaGetDevice(int* device) {
  const CUresult status = start_driver();
  if (status == CUDA_SUCCESS && driver.cuCtxGetDevice(device) != CUDA_SUCCESS) *device = 0;
  return noted(status);
}

cudaError_t cudaDeviceSynchronize() { return forward(driver.cuCtxSynchronize); }

cudaError_t cudaMemGetInfo(size_t* free, size_t* total) {
  return forward(driver.cuMemGetInfo, free, total);
}

cudaError_t cudaMalloc(void** pointer, size_t bytes) {
  if (bytes > 0 || pointer == nullptr)
    return forward(driver.cuMemAlloc, address_of(pointer), bytes);
  *pointer = nullptr;
  return noted(attach());
}

cudaError_t cudaMallocPitch(void** pointer, size_t* pitch, size_t width, size_t height) {
  return forward(driver.cuMemAllocPitch, address_of(pointer), pitch, width, height, 4U);
}

cudaError_t cudaMallocManaged(void** pointer, size_t bytes, unsigned flags) {
  return forward(driver.cuMemAllocManaged, address_of(pointer), bytes, flags);
}

cudaError_t cudaFree(void* pointer) {
  const auto lock = runtime_lock();
  return forward(driver.cuMemFree, address(pointer));
}

cudaError_t cudaHostAlloc(void** pointer, size_t bytes, unsigned flags) {
  return forward(driver.cuMemHostAlloc, pointer, bytes, flags);
}

cudaError_t cudaMallocHost(void** pointer, size_t bytes) {
  return forward(driver.cuMemHostAlloc, pointer, bytes, 0U);
}

cudaError_t cudaFreeHost(void* pointer) { return forward(driver.cuMemFreeHost, pointer); }

cudaError_t cudaHostRegister(void* pointer, size_t bytes, unsigned flags) {
  return forward(driver.cuMemHostRegister, pointer, bytes, flags);
}

cudaError_t cudaHostUnregister(void* pointer) {
  return forward(driver.cuMemHostUnregister, pointer);
}

cudaError_t cudaMemset(void* pointer, int value, size_t bytes) {
  return forward(driver.cuMemsetD8, address(pointer), static_cast<unsigned char>(value), bytes);
}

cudaError_t cudaMemcpy(void* to, const void* from, size_t bytes, cudaMemcpyKind /*kind*/) {
  return forward(driver.cuMemcpy, address(to), address(from), bytes);
}

cudaError_t cudaMallocAsync(void** pointer, size_t bytes, cudaStream_t stream) {
  return forward(driver.cuMemAllocAsync, address_of(pointer), bytes, stream);
}

cudaError_t cudaMallocFromPoolAsync(void** pointer, size_t bytes, cudaMemPool_t pool,
                                    cudaStream_t stream) {
  return forward(driver.cuMemAllocFromPoolAsync, address_of(pointer), bytes, pool, stream);
}

cudaError_t cudaFreeAsync(void* pointer, cudaStream_t stream) {
  return forward(driver.cuMemFreeAsync, address(pointer), stream);
}

cudaError_t cudaDeviceGetDefaultMemPool(cudaMemPool_t* pool, int device) {
  return forward(driver.cuDeviceGetDefaultMemPool, pool, device);
}

cudaError_t cudaMemPoolSetAttribute(cudaMemPool_t pool, cudaMemPoolAttr attribute, void* value) {
  return forward(driver.cuMemPoolSetAttribute, pool, static_cast<CUmemPool_attribute>(attribute),
                 value);
}

cudaError_t cudaMemPoolTrimTo(cudaMemPool_t pool, size_t keep) {
  return forward(driver.cuMemPoolTrimTo, pool, keep);
}

cudaError_t cudaStreamCreate(cudaStream_t* stream) {
  return forward(driver.cuStreamCreate, stream, 0U);
}

cudaError_t cudaStreamCreateWithPriority(cudaStream_t* stream, unsigned flags, int priority) {
  return forward(driver.cuStreamCreateWithPriority, stream, flags, priority);
}

cudaError_t cudaStreamDestroy(cudaStream_t stream) {
  return forward(driver.cuStreamDestroy, stream);
}

cudaError_t cudaStreamQuery(cudaStream_t stream) { return forward(driver.cuStreamQuery, stream); }

cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
  return forward(driver.cuStreamSynchronize, stream);
}

cudaError_t cudaEventCreate(cudaEvent_t* event) { return forward(driver.cuEventCreate, event, 0U); }
cudaError_t cudaEventQuery(cudaEvent_t event) { return forward(driver.cuEventQuery, event); }
cudaError_t cudaEventDestroy(cudaEvent_t event) { return forward(driver.cuEventDestroy, event); }

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream) {
  return forward(driver.cuEventRecord, event, stream);
}

cudaError_t cudaStreamBeginCapture(cudaStream_t stream, cudaStreamCaptureMode mode) {
  return forward(driver.cuStreamBeginCapture, stream, static_cast<CUstreamCaptureMode>(mode));
}

cudaError_t cudaStreamEndCapture(cudaStream_t stream, cudaGraph_t* graph) {
  return forward(driver.cuStreamEndCapture, stream, graph);
}

cudaError_t cudaThreadExchangeStreamCaptureMode(cudaStreamCaptureMode* mode) {
  return forward(driver.cuThreadExchangeStreamCaptureMode,
                 reinterpret_cast<CUstreamCaptureMode*>(mode));
}

cudaError_t cudaGraphInstantiate(cudaGraphExec_t* executable, cudaGraph_t graph,
                                 unsigned long long flags) {
  return forward(driver.cuGraphInstantiateWithFlags, executable, graph, flags);
}

cudaError_t cudaGraphLaunch(cudaGraphExec_t executable, cudaStream_t stream) {
  return forward(driver.cuGraphLaunch, executable, stream);
}

cudaError_t cudaLaunchKernel(const void* name, dim3 /*grid*/, dim3 /*block*/, void** /*arguments*/,
                             size_t /*shared*/, cudaStream_t stream) {
  const CUresult status = attach();
  if (status != CUDA_SUCCESS) return noted(status);
  const auto lock = runtime_lock();
  return noted(kernel_named(name).launch(current_device(), stream));
}
