// An ordinary cuFFT program with a framework's habit: it keeps every block that it was ever given.
// It knows nothing of cuguard.
#include <cuda_runtime_api.h>
#include <cufft.h>

#include <cstdio>
#include <cstdlib>
#include <vector>

namespace {

constexpr int kWindow = 512;
constexpr int kMostFrames = 1500;
constexpr size_t kMiB = size_t{1} << 20U;

void check(cudaError_t error, const char* what) {
  if (error == cudaSuccess) return;
  fprintf(stderr, "spectrogram: %s: %s\n", what, cudaGetErrorString(error));
  exit(1);
}

void check(cufftResult result, const char* what) {
  if (result == CUFFT_SUCCESS) return;
  fprintf(stderr, "spectrogram: %s: %s (%d)\n", what,
          result == CUFFT_INTERNAL_ERROR ? "CUFFT_INTERNAL_ERROR" : "cuFFT error", result);
  exit(1);
}

/// In a few milliseconds, what a caching allocator does over days.
void grow_cache() {
  for (const size_t size : {1024 * kMiB, 64 * kMiB, 2 * kMiB}) {
    for (void* block = nullptr; cudaMalloc(&block, size) == cudaSuccess;) {
    }
  }
  cudaGetLastError();
}

/// Each length of clip needs its own plan.
cufftHandle transform(cufftComplex* audio, int frames) {
  cufftHandle plan = 0;
  size_t work_size = 0;
  check(cufftCreate(&plan), "cufftCreate");
  check(cufftMakePlan1d(plan, kWindow, CUFFT_C2C, frames, &work_size), "cufftMakePlan1d");
  check(cufftExecC2C(plan, audio, audio, CUFFT_FORWARD), "cufftExecC2C");
  return plan;
}

}  // namespace

int main() {
  void* audio = nullptr;
  const size_t bytes = sizeof(cufftComplex) * kWindow * kMostFrames;
  check(cudaMalloc(&audio, bytes), "cudaMalloc");
  check(cudaMemset(audio, 0, bytes), "cudaMemset");
  grow_cache();

  constexpr int kClips = 8;
  std::vector<cufftHandle> plans;
  plans.reserve(kClips);
  for (int clip = 0; clip < kClips; ++clip) {
    plans.push_back(transform(static_cast<cufftComplex*>(audio), kMostFrames - clip));
  }
  check(cudaDeviceSynchronize(), "cudaDeviceSynchronize");
  for (const cufftHandle plan : plans) check(cufftDestroy(plan), "cufftDestroy");
  printf("spectrogram: finished %d clips\n", kClips);
}
