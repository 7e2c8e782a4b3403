// cuDNN's front library. Like cuDNN 9, it looks its own names up in a sub-library and calls those.
#include <dlfcn.h>

#include "sim/libraries.h"

namespace {

void* find(const char* name) {
  static void* const library = dlopen("libcudnn_graph.so.9", RTLD_LAZY);
  return library == nullptr ? nullptr : dlsym(library, name);
}

template <auto kFunction, typename... Arguments>
int forward(const char* name, Arguments... arguments) {
  static const auto version = reinterpret_cast<size_t (*)()>(find("cudnnGetVersion"));
  static const auto function = reinterpret_cast<decltype(kFunction)>(find(name));
  if (version == nullptr || function == nullptr) return kCudnnLoadingFailed;
  return version() == SIM_VERSION ? function(arguments...) : kCudnnVersionMismatch;
}

}  // namespace

size_t cudnnGetVersion() { return SIM_VERSION; }

void cudnnGetLastErrorString(char* message, size_t size) {
  static const auto function = reinterpret_cast<void (*)(char*, size_t)>(find(__func__));
  if (function != nullptr) function(message, size);
}

int cudnnCreate(void** handle) { return forward<cudnnCreate>(__func__, handle); }
int cudnnDestroy(void* handle) { return forward<cudnnDestroy>(__func__, handle); }

int cudnnBackendExecute(void* handle, void* plan, void* variant_pack) {
  return forward<cudnnBackendExecute>(__func__, handle, plan, variant_pack);
}

int cudnnConvolutionForward(void* handle, const void* alpha, void* x_layout, const void* x,
                            void* w_layout, const void* w, void* convolution, int algorithm,
                            void* workspace, size_t workspace_size, const void* beta,
                            void* y_layout, void* y) {
  return forward<cudnnConvolutionForward>(__func__, handle, alpha, x_layout, x, w_layout, w,
                                          convolution, algorithm, workspace, workspace_size, beta,
                                          y_layout, y);
}

int cudnnRNNForward(void* handle, void* rnn, int mode, const int32_t* lengths, void* x_layout,
                    const void* x, void* y_layout, void* y, void* h_layout, const void* hx,
                    void* hy, void* c_layout, const void* cx, void* cy, size_t weights_size,
                    const void* weights, size_t workspace_size, void* workspace,
                    size_t reserve_size, void* reserve) {
  return forward<cudnnRNNForward>(__func__, handle, rnn, mode, lengths, x_layout, x, y_layout, y,
                                  h_layout, hx, hy, c_layout, cx, cy, weights_size, weights,
                                  workspace_size, workspace, reserve_size, reserve);
}
