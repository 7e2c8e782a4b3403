// An extension module that imports cuFFT, as a framework's does.
#include <cufft.h>
#include <dlfcn.h>

#include <chrono>
#include <thread>

/// Gives the plan's handle, which tells the version of cuFFT that made it, or -1.
extern "C" int transform() {
  cufftHandle plan = 0;
  if (cufftPlan1d(&plan, 256, CUFFT_C2C, 1) != CUFFT_SUCCESS) return -1;
  if (cufftExecC2C(plan, nullptr, nullptr, CUFFT_FORWARD) != CUFFT_SUCCESS) return -1;
  return cufftDestroy(plan) == CUFFT_SUCCESS ? plan : -1;
}

/// For a caller that has given up the GIL, so that another thread can take it meanwhile.
extern "C" int transform_later(int delay_ms, int* elapsed_ms) {
  std::this_thread::sleep_for(std::chrono::milliseconds(delay_ms));
  const auto start = std::chrono::steady_clock::now();
  const int result = transform();
  *elapsed_ms = (std::chrono::steady_clock::now() - start) / std::chrono::milliseconds(1);
  return result;
}

/// These look-ups succeed only when dlsym takes this module for its caller.
extern "C" int finds_its_own_scope() {
  return dlsym(RTLD_DEFAULT, "transform") != nullptr &&
         dlsym(RTLD_DEFAULT, "cufftExecC2C") != nullptr &&
         dlsym(RTLD_NEXT, "transform") == nullptr && dlsym(RTLD_NEXT, "cufftSetStream") != nullptr;
}
