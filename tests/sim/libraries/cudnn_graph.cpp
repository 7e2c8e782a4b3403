// cuDNN's sub-library: a handle takes 10 MiB in streams, and each kind of call loads a kernel.
#include <cstdio>

#include "sim/libraries.h"
#include "sim/libraries/driver_link.h"

using namespace sim;

namespace {

struct CudnnHandle {
  int device;
  std::array<CUstream, 5> streams;
};

LazyKernel convolution_kernel("implicit_convolve_sgemm", 6 * kMiB);
LazyKernel rnn_kernel("_Z19elemWiseRNNcell_fwdIfEvPT_", 16 * kMiB);
thread_local const char* last_error = "";

int failed(int status, const char* text) {
  last_error = text;
  return status;
}

void destroy(const CudnnHandle& handle) {
  for (CUstream stream : handle.streams) {
    if (stream != nullptr) driver.cuStreamDestroy(stream);
  }
}

int run(LazyKernel& kernel, void* handle) {
  if (handle == nullptr) return failed(kCudnnBadParam, "the handle is null");
  const CUresult status = kernel.launch(static_cast<CudnnHandle*>(handle)->device);
  if (status == CUDA_SUCCESS) return 0;
  return status == CUDA_ERROR_OUT_OF_MEMORY
             ? failed(kCudnnInternalError, "a kernel could not be loaded")
             : failed(kCudnnExecutionFailed, "a kernel could not be launched");
}

/// The fault of a library that does not check an allocation.
__attribute__((noinline, no_sanitize("address", "undefined"))) void use_scratch(bool allocated) {
  int host_copy = 0;
  volatile int* volatile header = allocated ? &host_copy : nullptr;
  *header = 1;  // NOLINT(clang-analyzer-core.NullDereference)
}

}  // namespace

size_t cudnnGetVersion() { return SIM_VERSION; }

void cudnnGetLastErrorString(char* message, size_t size) {
  snprintf(message, size, "%s", last_error);
  last_error = "";
}

int cudnnCreate(void** handle) {
  if (handle == nullptr) return failed(kCudnnBadParam, "the handle's address is null");
  CudnnHandle made{current_device()};
  if (made.device < 0) return failed(kCudnnNotInitialized, "the driver did not start");
  for (CUstream& stream : made.streams) {
    if (driver.cuStreamCreate(&stream, 0) == CUDA_SUCCESS) continue;
    destroy(made);
    return failed(kCudnnInternalError, "a stream could not be created");
  }
  *handle = new CudnnHandle(made);
  return 0;
}

int cudnnDestroy(void* handle) {
  const auto* made = static_cast<CudnnHandle*>(handle);
  if (made != nullptr) destroy(*made);
  delete made;
  return 0;
}

int cudnnBackendExecute(void* handle, void* plan, void*) {
  if (plan == nullptr) return failed(kCudnnNotSupported, "no engine fits");
  return run(convolution_kernel, handle);
}

int cudnnConvolutionForward(void* handle, const void*, void*, const void*, void*, const void*,
                            void*, int, void*, size_t, const void*, void*, void*) {
  return run(convolution_kernel, handle);
}

int cudnnRNNForward(void* handle, void*, int, const int32_t*, void*, const void*, void*, void*,
                    void*, const void*, void*, void*, const void*, void*, size_t, const void*,
                    size_t, void*, size_t, void*) {
  if (const int status = run(rnn_kernel, handle); status != 0) return status;
  const int device = static_cast<CudnnHandle*>(handle)->device;
  use_scratch(driver.sim_take(device, kMiB) != 0);
  driver.sim_give(device, kMiB);
  return 0;
}
