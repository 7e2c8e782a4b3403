/* A driver that has every function in functions.inc, and no device. */
#include <string.h>

enum { kNoDevice = 100 };

#define FUNCTION(name) \
  int name(void) { return kNoDevice; }
#include "functions.inc"
#undef FUNCTION

int cuDriverGetVersion(int* version) {
  *version = 13990;
  return 0;
}

int cuGetProcAddress(const char* name, void** found, int version, unsigned long flags);

int cuGetProcAddress_v2(const char* name, void** found, int version, unsigned long flags,
                        int* status) {
  cuGetProcAddress(name, found, version, flags);
  if (status != NULL) *status = *found == NULL;
  return 0;
}

int cuGetProcAddress(const char* name, void** found, int version, unsigned long flags) {
  *found = NULL;
  /* A runtime also asks for CUDA 10.0's signatures of these, but its own API uses later ones. */
  const int is_superseded =
      strcmp(name, "cuGraphInstantiate") == 0 || strcmp(name, "cuStreamBeginCapture") == 0;
  if ((is_superseded && version == 10000) || strchr(name, '_') != NULL) return 0;
#define FUNCTION(function) \
  if (strcmp(name, #function) == 0) *found = function;
#include "functions.inc"
  FUNCTION(cuDriverGetVersion)
  FUNCTION(cuGetProcAddress)
  if (*found == cuGetProcAddress && version >= 12000) *found = cuGetProcAddress_v2;
  return 0;
}
