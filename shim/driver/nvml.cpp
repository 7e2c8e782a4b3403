#include "driver/nvml.h"

#include "base/loader.h"
#include "base/process.h"
#include "base/sync.h"

namespace cuguard::driver {
namespace {

// nvml.h is not in every toolkit. These are its nvmlProcessInfo_v2_t and nvmlMemory_t.
struct ProcessInfo {
  uint32_t pid;
  uint64_t used_bytes;
  uint32_t gpu_instance;
  uint32_t compute_instance;
};
struct MemoryInfo {
  uint64_t total;
  uint64_t free;
  uint64_t used;
};

PER_PROCESS void* initialised_library = nullptr;

void* library() {
  if (void* known = load(initialised_library)) return known;
  void* handle = open_library("libnvidia-ml.so.1", RTLD_LAZY | RTLD_LOCAL);
  int (*init)() = nullptr;
  if (handle == nullptr || !find_function(init, handle, "nvmlInit_v2") || init() != 0) {
    return nullptr;
  }
  store(initialised_library, handle);
  return handle;
}

}  // namespace

std::optional<CardUse> ask_nvml(const char* pci_address) {
  void* nvml = library();
  int (*find_card)(const char*, void**) = nullptr;
  int (*list)(void*, unsigned*, ProcessInfo*) = nullptr;
  void* card = nullptr;
  if (nvml == nullptr || !find_function(find_card, nvml, "nvmlDeviceGetHandleByPciBusId_v2") ||
      !(find_function(list, nvml, "nvmlDeviceGetComputeRunningProcesses_v3") ||
        find_function(list, nvml, "nvmlDeviceGetComputeRunningProcesses_v2")) ||
      find_card(pci_address, &card) != 0) {
    return std::nullopt;
  }

  CardUse use;
  // Twice the room, because some 535 drivers write larger entries than they should.
  std::array<ProcessInfo, 256> processes{};
  unsigned count = use.processes.size();
  if (list(card, &count, processes.data()) != 0) return std::nullopt;
  use.count = std::min<size_t>(count, use.processes.size());
  for (size_t index = 0; index < use.count; ++index) {
    use.processes[index] = {processes[index].pid, 0, processes[index].used_bytes};
  }

  int (*memory_info)(void*, MemoryInfo*) = nullptr;
  MemoryInfo memory{};
  if (find_function(memory_info, nvml, "nvmlDeviceGetMemoryInfo") &&
      memory_info(card, &memory) == 0) {
    use.total_bytes = memory.total;
    use.free_bytes = memory.free;
  }
  return use;
}

}  // namespace cuguard::driver
