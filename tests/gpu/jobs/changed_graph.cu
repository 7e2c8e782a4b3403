// A graph faults in a kernel that was not in its capture. The argument says how it gets there.
#include <cstdio>
#include <cstdlib>
#include <string>

#define CHECK(call)                                             \
  if (const cudaError_t status = (call)) {                      \
    std::printf("%s: %s\n", #call, cudaGetErrorString(status)); \
    std::exit(1);                                               \
  }

__global__ void tame(float* out, long long) { out[threadIdx.x] = 1; }
__global__ void scatter_far(float* out, long long stride) { out[threadIdx.x * stride] = 1; }

int main(int, char** arguments) {
  const std::string how = arguments[1];
  const bool is_harmless = arguments[2] != nullptr;
  long long stride = is_harmless ? 1 : 1LL << 36;
  float* out = nullptr;
  cudaStream_t stream = nullptr;
  CHECK(cudaMalloc(&out, 4096));
  CHECK(cudaStreamCreate(&stream));
  const auto capture = [&](auto kernel) {
    cudaGraph_t graph = nullptr;
    CHECK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
    kernel<<<1, 32, 0, stream>>>(out, stride);
    CHECK(cudaStreamEndCapture(stream, &graph));
    return graph;
  };
  cudaGraph_t graph = capture(tame);
  cudaGraphNode_t node = nullptr;
  size_t count = 1;
  CHECK(cudaGraphGetNodes(graph, &node, &count));

  void* values[] = {&out, &stride};
  const cudaKernelNodeParams wild{reinterpret_cast<void*>(scatter_far), 1, 32, 0, values};
  cudaGraphNodeParams any{};
  if (how == "added") CHECK(cudaGraphAddKernelNode(&node, graph, nullptr, 0, &wild));
  if (how == "edited") CHECK(cudaGraphKernelNodeSetParams(node, &wild));
  if (how == "child") CHECK(cudaGraphAddChildGraphNode(&node, graph, nullptr, 0, capture(tame)));
  if (how == "conditional") {
    any.type = cudaGraphNodeTypeConditional;
    any.conditional.size = 1;
    CHECK(cudaGraphConditionalHandleCreate(&any.conditional.handle, graph, 1,
                                           cudaGraphCondAssignDefault));
    CHECK(cudaGraphAddNode(&node, graph, nullptr, nullptr, 0, &any));
    CHECK(cudaGraphAddKernelNode(&node, any.conditional.phGraph_out[0], nullptr, 0, &wild));
  }
  cudaGraphExec_t executable = nullptr;
  CHECK(cudaGraphInstantiate(&executable, graph));

  if (how == "kernel") CHECK(cudaGraphExecKernelNodeSetParams(executable, node, &wild));
  if (how == "child")
    CHECK(cudaGraphExecChildGraphNodeSetParams(executable, node, capture(scatter_far)));
  if (how == "any") {
    any.type = cudaGraphNodeTypeKernel;
    any.kernel.func = wild.func;
    any.kernel.gridDim = wild.gridDim;
    any.kernel.blockDim = wild.blockDim;
    any.kernel.kernelParams = values;
    CHECK(cudaGraphExecNodeSetParams(executable, node, &any));
  }
  cudaGraphExecUpdateResultInfo result{};
  if (how == "update") CHECK(cudaGraphExecUpdate(executable, capture(scatter_far), &result));
  CHECK(cudaGraphLaunch(executable, stream));
  CHECK(cudaStreamSynchronize(stream));
  std::puts("finished");
}
