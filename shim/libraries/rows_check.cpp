// Checks every row of the tables against the headers on the include path, while the shim is built:
// the number of words, the type of each parameter that plays a role, and that a stub can carry the
// arguments and the result. A function that these headers do not declare is passed over.
#include <cuda.h>
#include <cuda_runtime_api.h>
// Keeps out cuda_runtime.h, whose C++ overloads would make the names ambiguous.
#define __CUDA_RUNTIME_H__
#define WITH_HEADERS
#define ROW(...)
#include "libraries/all_rows.inc"
#undef ROW
#undef WITH_HEADERS

#include "libraries/signature.h"

// The header maps these names to their second versions, which have rows of their own.
#undef cuDevicePrimaryCtxRelease
#undef cuDevicePrimaryCtxReset
#undef cuGetProcAddress
#undef cuCtxDestroy
#undef cuStreamDestroy
#undef cuGraphExecUpdate
#undef cuGraphExecKernelNodeSetParams
#pragma GCC diagnostic ignored "-Wdeprecated-declarations"

namespace cuguard::libraries {
namespace {

#if __has_include(<cublas_v2.h>)
using libraries::matches;  // NOLINT(misc-unused-using-decls): the overloads below would hide it.

// Three GEMMs have an overload for old code, with another enum for the compute type.
template <typename... Between>
using Gemm = cublasStatus_t(cublasHandle_t, cublasOperation_t, cublasOperation_t, int, int, int,
                            const void*, Between..., cublasComputeType_t, cublasGemmAlgo_t);
using In = const void*;
using Type = cudaDataType;
using Stride = long long;
using PlainGemm = Gemm<In, Type, int, In, Type, int, In, void*, Type, int>;
using BatchedGemm =
    Gemm<const In*, Type, int, const In*, Type, int, In, void* const*, Type, int, int>;
using StridedGemm =
    Gemm<In, Type, int, Stride, In, Type, int, Stride, In, void*, Type, int, Stride, int>;

#define MATCHES_OVERLOAD(Function)                                      \
  constexpr bool matches(Function* function, size_t words,              \
                         std::initializer_list<Parameter> parameters) { \
    return libraries::matches(function, words, parameters);             \
  }
MATCHES_OVERLOAD(PlainGemm)
MATCHES_OVERLOAD(BatchedGemm)
MATCHES_OVERLOAD(StridedGemm)
#endif

struct Undeclared {};
constexpr bool matches(const Undeclared* /*function*/, size_t /*words*/,
                       std::initializer_list<Parameter> /*parameters*/) {
  return true;
}

}  // namespace
}  // namespace cuguard::libraries

// A qualified name finds these only where the headers have declared nothing.
namespace fallback {
#define ROW(library, function, ...) \
  [[maybe_unused]] constexpr cuguard::libraries::Undeclared function;
#include "libraries/all_rows.inc"
#undef ROW
}  // namespace fallback
using namespace fallback;

namespace cuguard::libraries {
using namespace row;

#define ROW(library, function, since, action, words, ...)             \
  static_assert(matches(&::function, words, {__VA_ARGS__}), #function \
                " differs from its header, or has a signature that a stub cannot carry");
#include "libraries/all_rows.inc"
#undef ROW

}  // namespace cuguard::libraries
