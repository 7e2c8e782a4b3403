// Prints the name of the first GPU and exits 0, when there is one that this toolkit can use.
#include <cuda_runtime_api.h>

#include <cstdio>

int main() {
  cudaDeviceProp properties{};
  const cudaError_t error = cudaGetDeviceProperties(&properties, 0);
  puts(error == cudaSuccess ? properties.name : cudaGetErrorString(error));
  return error == cudaSuccess ? 0 : 1;
}
