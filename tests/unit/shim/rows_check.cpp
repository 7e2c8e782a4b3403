// Checks every row of the hook tables against the headers on the include path, at compile time: the
// number of words, and the type of each parameter that plays a role. A function that these headers
// do not declare is passed over.
#include <cuda.h>
#include <cuda_runtime_api.h>
// Keeps out cuda_runtime.h, whose C++ overloads would make the names ambiguous.
#define __CUDA_RUNTIME_H__
#if __has_include(<cufftXt.h>)
#include <cufftXt.h>
#endif
#if __has_include(<cublas_v2.h>)
#include <cublasLt.h>
#include <cublas_v2.h>
#define CUGUARD_HAS_CUBLAS
#endif
#if __has_include(<cusolverDn.h>) && __has_include(<cusparse.h>)
#include <cusolverDn.h>
#include <cusolverMg.h>
#include <cusolverRf.h>
#include <cusolverSp.h>
#endif
#if __has_include(<cudnn.h>)
#include <cudnn.h>
#endif
#if __has_include(<nccl.h>)
#include <nccl.h>
#endif

#include <algorithm>
#include <type_traits>

#include "hooks/row.h"

// The header maps these names to their second versions, which have rows of their own.
#undef cuDevicePrimaryCtxRelease
#undef cuDevicePrimaryCtxReset
#undef cuGetProcAddress
#pragma GCC diagnostic ignored "-Wdeprecated-declarations"

namespace cuguard::hooks {
namespace {

struct Argument {
  size_t size = 0;
  size_t pointee_size = 0;
  bool is_float = false;
};

template <typename T>
constexpr Argument describe() {
  using Pointee = std::remove_pointer_t<T>;
  Argument argument{sizeof(T), 0, std::is_floating_point_v<T>};
  if constexpr (std::is_pointer_v<T> && requires { sizeof(Pointee); }) {
    argument.pointee_size = sizeof(Pointee);
  }
  return argument;
}

constexpr bool fits(Parameter parameter, Argument argument) {
  switch (parameter.read) {
    case Read::Wide:
      return argument.size == 8;
    case Read::Int:
      return argument.size == 4;
    case Read::IntElement:
    case Read::IntResult:
      return argument.pointee_size == 4;
    default:
      return argument.pointee_size >= 8;
  }
}

/// Lays the arguments out as the System V ABI does.
template <typename Result, typename... Arguments>
constexpr bool matches(Result (*)(Arguments...), size_t words,
                       std::initializer_list<Parameter> parameters) {
  std::array<Argument, 64> by_word{};
  size_t registers = 0;
  size_t stack = 6;
  for (const Argument argument : std::initializer_list<Argument>{describe<Arguments>()...}) {
    if (argument.is_float || (argument.size > 8 && argument.size <= 16)) return false;
    const bool is_on_stack = argument.size > 16 || registers == 6;
    by_word.at(is_on_stack ? stack : registers) = argument;
    (is_on_stack ? stack : registers) += (argument.size + 7) / 8;
  }
  return words == (stack > 6 ? stack : registers) &&
         std::ranges::all_of(parameters,
                             [&](Parameter one) { return fits(one, by_word.at(one.index)); });
}

#ifdef CUGUARD_HAS_CUBLAS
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
    return matches<>(function, words, parameters);                      \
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
}  // namespace cuguard::hooks

// A qualified name finds these only where the headers have declared nothing.
namespace fallback {
#define ROW(library, function, ...) [[maybe_unused]] constexpr cuguard::hooks::Undeclared function;
#include "hooks/tables/all.inc"
#undef ROW
}  // namespace fallback
using namespace fallback;

namespace cuguard::hooks {
using namespace row;

#define ROW(library, function, since, action, words, ...) \
  static_assert(matches(&::function, words, {__VA_ARGS__}), #function " differs from its header");
#include "hooks/tables/all.inc"
#undef ROW

}  // namespace cuguard::hooks
