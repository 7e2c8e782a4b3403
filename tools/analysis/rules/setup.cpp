#include <fmt/core.h>

#include <algorithm>

#include "analysis/rules/shortage.h"

namespace cuguard::tool {
namespace {

namespace fact = format::fact;

bool used_cuda_after_fork(const Case& c) {
  if (c.exception_mentions({"cannot re-initialize cuda in forked subprocess"})) return true;
  if (!c.process.has_flag(format::kForkedAfterInit)) return false;
  if (c.failure == nullptr)
    return c.exception_mentions({"initialization error", "driver initialization failed"});
  constexpr int kNotInitialized = 3;
  return c.has_cuda_status({kNotInitialized}) ||
         (c.function().note.library > Library::Runtime && !blames_the_caller(c));
}

Finding explain_fork(const Case& c) {
  Finding finding =
      c.finding("CUDA was used in a forked child, after its parent had initialised it");
  const std::string_view parent = c.process.fact(fact::kDriverInitPid);
  const std::string site = python_site(c.process.driver_init_site);
  if (!parent.empty()) {
    finding.add(fmt::format("Before the fork, pid {} initialised the driver{}", parent,
                            site.empty() ? "." : " at " + site));
  }
  finding.remedy =
      "start children with spawn (multiprocessing.set_start_method(\"spawn\")), or fork before "
      "anything touches CUDA; torch.cuda.is_available() does.";
  return finding;
}

uint32_t runtime_version(const Process& process) {
  return static_cast<uint32_t>(process.number_fact(fact::kRuntimeVersion).value_or(0));
}

bool driver_is_older(const Process& process) {
  const uint32_t driver = process.header.driver_version;
  uint32_t needed = runtime_version(process) / 1000;
  // The major version of cuBLAS is that of its CUDA, and cuFFT's is one behind.
  for (const auto& [library, lag] :
       {std::pair(Library::Cublas, 0U), std::pair(Library::Cufft, 1U)}) {
    const auto major =
        static_cast<uint32_t>(std::strtoul(library_version(process, library).c_str(), nullptr, 10));
    needed = std::max(needed, major + lag);
  }
  return driver != 0 && driver / 1000 < needed;
}

constexpr int kNoDevice = 100;

bool driver_is_unusable(const Case& c) {
  if (c.failure == nullptr) {
    return c.process.devices.empty() &&
           c.exception_mentions({"found no nvidia driver", "no cuda gpus are available",
                                 "no cuda-capable device", "driver version is insufficient",
                                 "nvidia driver on your system is too old"});
  }
  // A stub, too old a driver, no device, one in exclusive mode, or a driver at odds with its
  // kernel.
  if (c.has_cuda_status({34, 35, 36, 46, kNoDevice, 102, 222, 802, 803, 804})) return true;
  if (c.crashed_in_call() || c.has_cuda_status({2})) return false;
  if (c.function().note.kind == FunctionKind::Init) return true;
  if (blames_the_caller(c) || !c.process.devices.empty()) return false;
  return c.process.header.driver_version == 0 || driver_is_older(c.process) ||
         !c.process.fact(fact::kDriverSearch).empty();
}

Finding explain_driver(const Case& c) {
  const Process& process = c.process;
  const auto has = [&](std::initializer_list<int> codes) {
    return c.failure != nullptr && c.has_cuda_status(codes);
  };
  const uint32_t driver = process.header.driver_version;
  Finding finding = c.finding("the NVIDIA driver could not be used");
  finding.remedy =
      "check that nvidia-smi works where the job runs; if not, the host's driver needs reloading "
      "or a reboot.";
  if (has({kNoDevice}) || c.exception_mentions({"no cuda gpus", "no cuda-capable"})) {
    finding.summary = "the driver showed this process no GPU";
    finding.remedy =
        "check CUDA_VISIBLE_DEVICES, and that the job was given a GPU (--gpus for Docker and "
        "Slurm).";
  } else if (driver == 0 || has({34})) {
    finding.summary = "no usable NVIDIA driver was found";
    finding.remedy =
        "run where nvidia-smi works. A container needs the driver passed in: --gpus all for "
        "Docker, --nv for Apptainer.";
  } else if (driver_is_older(process) || has({35, 36, 222})) {
    finding.summary = "the NVIDIA driver is too old for the job's CUDA libraries";
    finding.remedy = fmt::format("install builds for CUDA {} or earlier, or upgrade the driver.",
                                 version_text(driver));
  } else if (has({46})) {
    finding.summary = "the GPU was busy or unavailable";
    finding.remedy =
        "see whether another process holds it in exclusive mode: nvidia-smi -q -d COMPUTE,PIDS.";
  }
  if (!process.fact(fact::kDriverSearch).empty()) {
    finding.add(fmt::format("Looking for the driver: {}", process.fact(fact::kDriverSearch)));
  } else if (driver == 0) {
    finding.add("No libcuda.so.1 answered in this process.");
  }
  Lines versions;
  if (driver != 0) versions.push_back("the driver supports CUDA " + version_text(driver));
  if (runtime_version(process) != 0)
    versions.push_back(fmt::format("the runtime is CUDA {}", runtime_version(process) / 1000));
  const std::string version = c.failure != nullptr && c.library() > Library::Runtime
                                  ? library_version(process, c.library())
                                  : "";
  if (!version.empty())
    versions.push_back(fmt::format("{} is {}", library_name(c.library()), version));
  for (const char* name : {"CUDA_VISIBLE_DEVICES", "LD_LIBRARY_PATH"}) {
    if (process.facts.contains(std::string(fact::kEnvironmentPrefix) + name)) {
      versions.push_back(fmt::format("{}=\"{}\"", name, shorten(process.variable(name), 120)));
    }
  }
  if (!versions.empty()) finding.add(capitalized(join(versions, "; ")) + ".");
  return finding;
}

/// The processes that brought one card twice or more to a communicator of this process.
std::pair<Processes, const Device*> sharers(const Case& c) {
  for (const format::Communicator& own : c.process.communicators) {
    const Device* device = c.process.device(own.device);
    if (device == nullptr || own.operations > own.finished_operations + 1 ||
        own.finished_operations > 0)
      continue;
    Processes found;
    for (const CardUser& user : c.run.users(c.process, *device)) {
      for (const format::Communicator& other : user.process->communicators) {
        if (other.id == own.id && other.device == user.device->ordinal)
          found.push_back(user.process);
      }
    }
    if (found.size() > 1) return {found, device};
  }
  return {};
}

bool gpu_is_duplicate(const Case& c) {
  if (c.text_mentions({"duplicate gpu"})) return true;
  constexpr int kInvalidUsage = 5;
  return c.failure != nullptr && c.function().note.library == Library::Nccl &&
         c.call().status == kInvalidUsage && !sharers(c).first.empty();
}

Finding explain_duplicate(const Case& c) {
  Finding finding =
      c.finding("NCCL refused a communicator because two of its ranks are on one GPU");
  const auto [processes, device] = sharers(c);
  if (device != nullptr) {
    finding.add(fmt::format("{} use {} of {}.", capitalized(names_text(processes)),
                            device_text(*device), c.process.host));
  }
  finding.rank.reset();
  finding.remedy =
      "give each rank its own GPU before its first collective, as with "
      "torch.cuda.set_device(local_rank), "
      "and start no more ranks on a host than it has GPUs.";
  return finding;
}

}  // namespace

const Rule kCudaAfterFork = {Cause::CudaAfterFork, used_cuda_after_fork, explain_fork};
const Rule kDriverUnusable = {Cause::DriverUnusable, driver_is_unusable, explain_driver};
const Rule kDuplicateGpu = {Cause::DuplicateGpu, gpu_is_duplicate, explain_duplicate};

}  // namespace cuguard::tool
