// cuSOLVER: a handle takes 100 MiB.
#include "sim/libraries.h"
#include "sim/libraries/driver_link.h"

using namespace sim;

int cusolverGetProperty(int type, int* value) { return version_property(type, value, {12, 0, 4}); }

int cusolverDnCreate(void** handle) {
  if (handle == nullptr) return kCusolverInvalidValue;
  return create_handle(handle, 100 * kMiB) == CUDA_SUCCESS ? 0 : kCusolverInternalError;
}

int cusolverDnDestroy(void* handle) {
  if (handle == nullptr) return kCusolverNotInitialized;
  destroy_handle(handle);
  return 0;
}
