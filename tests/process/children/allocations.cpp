// Every way to ask for device memory, and every way to find the function that does it.
#include <dlfcn.h>

#include <atomic>
#include <map>

#include "process/children/scenario.h"

namespace {

constexpr size_t kBlock = 32 * kMiB;

using MemAlloc = decltype(&cuMemAlloc);
using FirstGetProcAddress = CUresult (*)(const char*, void**, int, cuuint64_t);

void* in_driver(const char* name) { return dlsym(dlopen("libcuda.so.1", RTLD_NOW), name); }

template <typename Function>
Function ask_driver(const char* name, int version, cuuint64_t flags = 0) {
  const auto ask = reinterpret_cast<decltype(&cuGetProcAddress)>(in_driver("cuGetProcAddress_v2"));
  void* function = nullptr;
  EXPECT(ask(name, &function, version, flags, nullptr) == CUDA_SUCCESS);
  return reinterpret_cast<Function>(function);
}

int allocate_with(void* function) {
  CUdeviceptr address = 0;
  return reinterpret_cast<MemAlloc>(function)(&address, kBlock);
}

int allocate_through(FirstGetProcAddress ask) {
  void* function = nullptr;
  EXPECT(ask("cuMemAlloc", &function, 11080, 0) == CUDA_SUCCESS);
  return allocate_with(function);
}

int create_segment(CUmemLocationType place) {
  const CUmemAllocationProp properties{.type = CU_MEM_ALLOCATION_TYPE_PINNED,
                                       .location = {place, 0}};
  CUmemGenericAllocationHandle handle = 0;
  return cuMemCreate(&handle, kBlock, &properties, 0);
}

int from_own_pool() {
  static CUmemoryPool pool = nullptr;
  const CUmemPoolProps properties{.allocType = CU_MEM_ALLOCATION_TYPE_PINNED,
                                  .location = {CU_MEM_LOCATION_TYPE_DEVICE, 0}};
  if (pool == nullptr) EXPECT(cuMemPoolCreate(&pool, &properties) == CUDA_SUCCESS);
  void* memory = nullptr;
  return cudaMallocFromPoolAsync(&memory, kBlock, pool, nullptr);
}

int per_thread_stream() {
  const uint64_t before = sim_per_thread_calls();
  CUdeviceptr address = 0;
  const CUresult status = ask_driver<decltype(&cuMemAllocAsync)>(
      "cuMemAllocAsync", 12000, CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM)(&address, kBlock,
                                                                               nullptr);
  EXPECT(status != CUDA_SUCCESS || sim_per_thread_calls() == before + 1);
  return status;
}

int fft_descriptor() {
  static const cufftHandle plan = make_plan(kBlock / sizeof(cufftComplex) / 4);
  cudaLibXtDesc* descriptor = nullptr;
  return cufftXtMalloc(plan, &descriptor, CUFFT_XT_FORMAT_INPLACE);
}

int allocate_by(const std::string& route) {
  void* memory = nullptr;
  size_t pitch = 0;
  CUdeviceptr address = 0;
  const std::map<std::string, std::function<int()>> routes = {
      {"runtime", [&] { return cudaMalloc(&memory, kBlock); }},
      {"pitched", [&] { return cudaMallocPitch(&memory, &pitch, 4096, kBlock / 4096); }},
      {"import", [&] { return cuMemAlloc(&address, kBlock); }},
      {"dlsym", [] { return allocate_with(in_driver("cuMemAlloc_v2")); }},
      {"dlsym-default", [] { return allocate_with(dlsym(RTLD_DEFAULT, "cuMemAlloc_v2")); }},
      {"dlsym-next", [] { return allocate_with(dlsym(RTLD_NEXT, "cuMemAlloc_v2")); }},
      {"proc-address", [] { return allocate_with(ask_driver<void*>("cuMemAlloc", 13000)); }},
      {"first-proc-address",
       [] {
         return allocate_through(
             reinterpret_cast<FirstGetProcAddress>(in_driver("cuGetProcAddress")));
       }},
      {"proc-address-of-itself",
       [] { return allocate_through(ask_driver<FirstGetProcAddress>("cuGetProcAddress", 11030)); }},
      {"segment", [] { return create_segment(CU_MEM_LOCATION_TYPE_DEVICE); }},
      {"pool", [&] { return cudaMallocAsync(&memory, kBlock, nullptr); }},
      {"own-pool", from_own_pool},
      {"per-thread-pool", per_thread_stream},
      {"ncclMemAlloc", [&] { return ncclMemAlloc(&memory, kBlock); }},
      {"cufftXtMalloc", fft_descriptor}};
  return routes.at(route)();
}

void fill(const std::string& route) {
  while (allocate_by(route) == 0) {
  }
}

}  // namespace

SCENARIO(fill_by) {
  EXPECT(cudaSetDevice(0) == cudaSuccess);
  fill(arguments.at(0));
  say("status", allocate_by(arguments.at(0)));
  say("free", sim_free_bytes(0));
}

SCENARIO(odd_look_ups) {
  EXPECT(cudaSetDevice(0) == cudaSuccess);
  unsigned address = 0;
  EXPECT(ask_driver<CUresult (*)(unsigned*, unsigned)>("cuMemAlloc", 2000)(&address, 1) ==
         CUDA_ERROR_NOT_SUPPORTED);
  CUdeviceptr pooled = 0;
  EXPECT(ask_driver<decltype(&cuMemAllocAsync)>("cuMemAllocAsync", 12000)(&pooled, 1, nullptr) ==
         0);
  EXPECT(sim_per_thread_calls() == 0);
  EXPECT(ask_driver<void*>("cuDeviceGetCount", 13000) == reinterpret_cast<void*>(cuDeviceGetCount));
  void* function = &address;
  CUdriverProcAddressQueryResult outcome{};
  EXPECT(cuGetProcAddress("cuOfTheFuture", &function, 13000, 0, &outcome) == CUDA_ERROR_NOT_FOUND);
  EXPECT(function == nullptr && outcome == CU_GET_PROC_ADDRESS_SYMBOL_NOT_FOUND);
  EXPECT(cuGetProcAddress("cuMemAllocAsync", &function, 11000, 0, nullptr) == CUDA_ERROR_NOT_FOUND);
  EXPECT(function == nullptr);
}

SCENARIO(host_segment_on_full_card) {
  fill("runtime");
  EXPECT(create_segment(CU_MEM_LOCATION_TYPE_HOST_NUMA) == CUDA_SUCCESS);
}

/// Many rounds, in each of which eight threads race for the last blocks above the reserve.
SCENARIO(race_for_memory) {
  EXPECT(cudaSetDevice(0) == cudaSuccess);
  std::atomic<uint64_t> least = UINT64_MAX;
  on_threads(8, [&](int /*index*/) {
    for (int round = 0; round < 300; ++round) {
      std::vector<void*> blocks;
      for (void* block = nullptr; cudaMalloc(&block, kBlock) == cudaSuccess;) {
        blocks.push_back(block);
        const uint64_t now = sim_free_bytes(0);
        for (uint64_t seen = least; now < seen && !least.compare_exchange_weak(seen, now);) {
        }
      }
      for (void* block : blocks) EXPECT(cudaFree(block) == cudaSuccess);
    }
  });
  say("least", least);
}

SCENARIO(rnn_as_memory_runs_out) {
  void* cudnn = nullptr;
  EXPECT(cudnnCreate(&cudnn) == 0);
  const auto rnn = [&] {
    EXPECT(cudnnRNNForward(cudnn, {}, 0, {}, {}, {}, {}, {}, {}, {}, {}, {}, {}, {}, 0, {}, 0, {},
                           0, {}) == 0);
  };
  rnn();
  for (const size_t size : {1024 * kMiB, 64 * kMiB, 8 * kMiB, 2 * kMiB}) {
    for (void* block = nullptr; cudaMalloc(&block, size) == cudaSuccess;) rnn();
  }
}
