#include "hooks/versions.h"

#include "base/loader.h"
#include "driver/driver.h"
#include "record/journal.h"
#include "stacks/modules.h"

namespace cuguard::hooks {
namespace {

using format::Library;
using Version = std::array<size_t, 3>;

PER_PROCESS WordMap<9> noted_modules;

/// The function, if the module itself has it and not merely a library that it needs.
template <typename Function>
Function* own_function(const stacks::Module& module, const char* path, const char* name) {
  const Word address = word(find_in_library(path, name));
  return address >= module.start && address < module.end ? as<Function>(address) : nullptr;
}

Version split(size_t number, size_t major_unit) {
  return {number / major_unit, number % major_unit / 100, number % 100};
}

Version ask_version(const stacks::Module& module, const char* path) {
  for (const char* name :
       {"cufftGetProperty", "cublasGetProperty", "cublasLtGetProperty", "cusolverGetProperty"}) {
    if (auto* property = own_function<int(int, int*)>(module, path, name)) {
      std::array<int, 3> parts{};
      for (int part = 0; part < 3; ++part) property(part, &parts[static_cast<size_t>(part)]);
      return {size_t(parts[0]), size_t(parts[1]), size_t(parts[2])};
    }
  }
  int number = 0;
  if (auto* ask = own_function<int(int*)>(module, path, "cufftGetVersion");
      ask != nullptr && ask(&number) == 0) {
    return split(static_cast<size_t>(number), 1000);
  }
  if (auto* ask = own_function<int(int*)>(module, path, "ncclGetVersion");
      ask != nullptr && ask(&number) == 0) {
    return split(static_cast<size_t>(number), number < 10000 ? 1000 : 10000);
  }
  for (const char* name : {"cudnnGetVersion", "cublasLtGetVersion"}) {
    if (auto* ask = own_function<size_t()>(module, path, name)) {
      const size_t version = ask();
      return split(version, version < 10000 ? 1000 : 10000);
    }
  }
  return {};
}

void note_version(const stacks::Module& module, const char* path) {
  if (noted_modules.find(module.id) != 0 || !noted_modules.set(module.id, 1)) return;
  // Asking the runtime could set its last error, so its file name must do.
  if (const std::string_view name = module.name.view(); module.library == Library::Runtime) {
    const size_t suffix = name.find(".so.");
    const uint64_t major =
        suffix != std::string_view::npos ? parse_number(after(name, suffix + 4)) : 0;
    if (major != 0)
      record::add_fact(format::fact::kRuntimeVersion, (Text<24>() << major * 1000).view());
  } else if (const auto [major, minor, patch] = ask_version(module, path); major != 0) {
    record::add_fact((Text<1100>() << format::fact::kVersionPrefix << path).view(),
                     (Text<48>() << major << '.' << minor << '.' << patch).view());
  }
}

/// Asking a library that the job has not used yet could make it load more of itself.
void note_version_if_safe(const stacks::Module& module, const char* path) {
  if (!module.name.view().starts_with("libcudnn.") || outer_call.hook->library == Library::Cudnn) {
    note_version(module, path);
  }
}

}  // namespace

void note_version_once(const Invocation& invocation) {
  const stacks::Module* module = stacks::module_at(invocation.real);
  if (module != nullptr && noted_modules.find(module->id) == 0) {
    note_version(*module, path_of(invocation.real));
    note_driver_version();
  }
}

void note_all_versions() {
  stacks::for_each_library(note_version_if_safe);
  note_driver_version();
  if (driver::api().driver_version.pointer != nullptr) return;
  Text<1536> search;
  search << "libcuda.so.1 is not loaded; it is looked for in LD_LIBRARY_PATH ("
         << (environment_value("LD_LIBRARY_PATH").empty() ? "unset"
                                                          : environment_value("LD_LIBRARY_PATH"))
         << "), in /etc/ld.so.cache and in the system's library folders";
  record::add_fact(format::fact::kDriverSearch, search.view());
}

void note_driver_version() {
  int version = 0;
  if (load(record::header().driver_version) == 0 &&
      driver::api().driver_version(&version) == CUDA_SUCCESS) {
    store(record::header().driver_version, static_cast<uint32_t>(version));
  }
}

}  // namespace cuguard::hooks
