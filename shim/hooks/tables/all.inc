// Every row. The includer defines ROW(library, function, since, action, words, parameters...).
#define HOOK(function, ...) ROW(LIBRARY, function, 0, __VA_ARGS__)
#define DRIVER(function, ...) ROW(Driver, function, __VA_ARGS__)
// These have a twin for programs that are built with a default stream for each thread.
#define STREAM_HOOK(function, ...) HOOK(function, __VA_ARGS__) HOOK(function##_ptsz, __VA_ARGS__)
#define STREAM_DRIVER(function, suffix, ...) \
  DRIVER(function, __VA_ARGS__) DRIVER(function##suffix, __VA_ARGS__)

#include "hooks/tables/driver.inc"
#define LIBRARY Runtime
#include "hooks/tables/runtime.inc"
#undef LIBRARY
#define LIBRARY Cufft
#include "hooks/tables/cufft.inc"
#undef LIBRARY
#define LIBRARY Cublas
#include "hooks/tables/cublas.inc"
#undef LIBRARY
#define LIBRARY CublasLt
#include "hooks/tables/cublaslt.inc"
#undef LIBRARY
#define LIBRARY Cudnn
#include "hooks/tables/cudnn.inc"
#undef LIBRARY
#define LIBRARY Cusolver
#include "hooks/tables/cusolver.inc"
#undef LIBRARY
#define LIBRARY Nccl
#include "hooks/tables/nccl.inc"
#undef LIBRARY

#undef STREAM_DRIVER
#undef STREAM_HOOK
#undef DRIVER
#undef HOOK
