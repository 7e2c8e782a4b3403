#include "gpu/core_arming.h"

#include "base/loader.h"
#include "cuguard/core.h"
#include "driver/driver.h"
#include "gpu/core_requests.h"
#include "gpu/streams.h"
#include "record/journal.h"
#include "record/readings.h"

namespace cuguard::gpu {
namespace {

/// The oldest on which the job was seen to get its error, and no abort.
constexpr int kOldestDriver = 13000;

/// The driver lets these override what a program sets.
constexpr std::array kOwnSettings = {"CUDA_ENABLE_COREDUMP_ON_EXCEPTION",
                                     "CUDA_ENABLE_CPU_COREDUMP_ON_EXCEPTION",
                                     "CUDA_ENABLE_LIGHTWEIGHT_COREDUMP",
                                     "CUDA_ENABLE_USER_TRIGGERED_COREDUMP",
                                     "CUDA_COREDUMP_GENERATION_FLAGS",
                                     "CUDA_COREDUMP_FILE",
                                     "CUDA_COREDUMP_PIPE",
                                     "CUDA_DEVICE_WAITS_ON_EXCEPTION"};

// cuda.h has these only from 12.1 on, and some from 12.5.
enum class Attribute { OnException = 1, OnRequest = 4, File = 5, Pipe = 6, Flags = 7 };
/// No unrelocated images, and no global, shared, local or constant memory. Bit 4 would skip the
/// driver's abort, but it lets the GPU run on past the fault.
constexpr uint32_t kLightCore = 0b101111;

using Setter = CUresult(Attribute, const void*, size_t*);

/// A thread whose cuInit returns meanwhile must not make a context yet.
PER_PROCESS Mutex arming;
PER_PROCESS Once tried;

bool set(Setter* setter, Attribute attribute, const auto& value) {
  size_t size = sizeof value;
  return setter(attribute, &value, &size) == CUDA_SUCCESS;
}

bool set_path(Setter* setter, Attribute attribute, const char* path) {
  size_t size = std::strlen(path) + 1;
  return setter(attribute, path, &size) == CUDA_SUCCESS;
}

void fall_back(KernelMarks mode, std::string_view reason) {
  store(process.settings.kernels, mode);
  Text<256> message;
  message << "CUGUARD_KERNELS=core is off, since " << reason << "; using "
          << (mode == KernelMarks::Exact ? "exact" : "marks");
  record::note_lack("core", message.view());
}

bool has_context() {
  int devices = 0;
  driver::api().device_count(&devices);
  for (int device = 0; device < devices; ++device) {
    unsigned flags = 0;
    int is_active = 0;
    driver::api().primary_state(device, &flags, &is_active);
    if (is_active != 0) return true;
  }
  return !streams().empty();
}

const char* find_danger() {
  if (driver::version() < kOldestDriver) return "the driver is older than 580";
  if (record::uses_mps(0)) return "under MPS a core would stop the card's other clients";
  // nsys, ncu and compute-sanitizer come in this way.
  if (!environment_value("CUDA_INJECTION64_PATH").empty())
    return "the job runs under a tool of NVIDIA's";
  if (open_library("libcudadebugger.so.1", RTLD_LAZY | RTLD_LOCAL) == nullptr)
    return "the driver's libcudadebugger.so.1 is not installed";
  return nullptr;
}

}  // namespace

void arm_core() {
  if (load(process.settings.kernels) != KernelMarks::Core) return;
  const TimedLock lock(arming, kSecond);
  if (!lock || !tried.first()) return;
  for (const char* name : kOwnSettings) {
    if (!environment_value(name).empty())
      return fall_back(KernelMarks::Marks, (Text<96>() << "the job sets " << name).view());
  }
  if (const char* danger = find_danger()) return fall_back(KernelMarks::Exact, danger);
  auto* setter = as<Setter>(word(find_in_library("libcuda.so.1", "cuCoredumpSetAttributeGlobal")));
  if (setter == nullptr || !set_path(setter, Attribute::File, kCoreSink) ||
      !set(setter, Attribute::Flags, kLightCore) || !set(setter, Attribute::OnException, true))
    return fall_back(KernelMarks::Exact, "the driver refuses it");
  const Path& pipe = place_request_pipe();
  if (!pipe.empty() && set_path(setter, Attribute::Pipe, pipe.c_str()))
    set(setter, Attribute::OnRequest, true);
  store(is_core_armed, true);
  record::add_fact(format::fact::kCoreArmed, "1");
}

bool admit_profiler() {
  if (load(process.settings.kernels) != KernelMarks::Core) return true;
  const TimedLock lock(arming, kSecond);
  if (!lock || (load(is_core_armed) && has_context())) {
    record::note_lack("profiler",
                      "the job's profiler is kept from the GPU, since with CUGUARD_KERNELS=core a "
                      "fault would then hang the job; use exact to profile");
    return false;
  }
  store(is_core_armed, false);
  fall_back(KernelMarks::Exact, "the job uses a profiler");
  return true;
}

}  // namespace cuguard::gpu
