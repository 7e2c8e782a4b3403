// The driver's own log of failed calls, which drivers have had since 12.9.
#include <algorithm>
#include <cstring>
#include <mutex>
#include <string>

#include "sim/driver/context.h"

namespace {

constexpr size_t kLogSize = 2048;
std::mutex mutex;
auto& text = *new std::string;

}  // namespace

CUresult sim::out_of_memory(const char* function) {
  const std::lock_guard lock(mutex);
  text += std::string("[CUDA][E] Returning 2 (CUDA_ERROR_OUT_OF_MEMORY) from ") + function + "\n";
  if (text.size() > kLogSize) text.erase(0, text.find('\n') + 1);
  return CUDA_ERROR_OUT_OF_MEMORY;
}

#ifndef SIM_OLD_DRIVER
SIM_EXPORT CUresult cuLogsDumpToMemory(unsigned* /*iterator*/, char* buffer, size_t* size,
                                       unsigned /*flags*/) {
  SIM_TRY(sim::check_driver());
  if (buffer == nullptr || size == nullptr || *size == 0) return CUDA_ERROR_INVALID_VALUE;
  const std::lock_guard lock(mutex);
  *size = std::min(*size - 1, text.size());
  memcpy(buffer, text.c_str() + text.size() - *size, *size + 1);
  return CUDA_SUCCESS;
}
#endif
