// Built with nvcc's defaults, so the runtime is static. Takes all it can, and then makes an FFT
// plan.
#include <cufft.h>

#include <cstdio>

int main() {
  cufftComplex* signal = nullptr;
  cudaMalloc(&signal, 512 * sizeof *signal);
  for (size_t size = size_t{8} << 30; size >= size_t{2} << 20; size /= 4) {
    for (void* block = nullptr; cudaMalloc(&block, size) == cudaSuccess;) {
    }
  }
  cudaGetLastError();
  size_t free = 0;
  size_t total = 0;
  cudaMemGetInfo(&free, &total);
  cufftHandle plan = 0;
  if (cufftPlan1d(&plan, 512, CUFFT_C2C, 1) != CUFFT_SUCCESS ||
      cufftExecC2C(plan, signal, signal, CUFFT_FORWARD) != CUFFT_SUCCESS) {
    return 1;
  }
  std::printf("finished, %zu MiB seemed free\n", free >> 20);
  return cudaDeviceSynchronize() == cudaSuccess ? 0 : 1;
}
