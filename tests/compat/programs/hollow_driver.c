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

/* A runtime also asks for earlier signatures of these, which its own API does not use. */
static int first_hooked_version(const char* name) {
  if (strcmp(name, "cuStreamBeginCapture") == 0 || strcmp(name, "cuGraphInstantiate") == 0)
    return 10010;
  return strstr(name, "cuStreamWaitValue") == name ? 11070 : 0;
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
  if (version < first_hooked_version(name) || strchr(name, '_') != NULL) return 0;
#define FUNCTION(function) \
  if (strcmp(name, #function) == 0) *found = function;
#include "functions.inc"
  FUNCTION(cuDriverGetVersion)
  FUNCTION(cuGetProcAddress)
  if (*found == cuGetProcAddress && version >= 12000) *found = cuGetProcAddress_v2;
  return 0;
}
