#include "failure/versions.h"

#include "base/loader.h"
#include "base/word_map.h"
#include "driver/driver.h"
#include "record/journal.h"
#include "stacks/modules.h"

namespace cuguard::failure {
namespace {

using format::Library;
using Version = std::array<size_t, 3>;

PER_PROCESS WordMap<9> noted_modules;

/// The function, if the module itself has it and not merely a library that it needs.
void* own_function(const stacks::Module& module, const char* path, const char* name) {
  const Word address = word(find_in_library(path, name));
  return address >= module.start && address < module.end ? as<void>(address) : nullptr;
}

/// Such as 91002 or, from an older library, 8907.
Version split(size_t number, bool is_cufft) {
  const size_t major_unit = number < 10000 || is_cufft ? 1000 : 10000;
  return {number / major_unit, number % major_unit / 100, number % 100};
}

Version ask_version(const stacks::Module& module, const char* path) {
  using Form = VersionQuery::Form;
  for (const auto [name, form] : library_info(module.library).version) {
    auto* ask = name != nullptr ? own_function(module, path, name) : nullptr;
    if (ask == nullptr) continue;
    std::array<int, 3> parts{};
    if (form == Form::Returned) return split(as<size_t()>(word(ask))(), false);
    if (form == Form::Stored) {
      as<int(int*)>(word(ask))(parts.data());
      return split(size_t(parts[0]), module.library == Library::Cufft);
    }
    for (int part = 0; part < 3; ++part) as<int(int, int*)>(word(ask))(part, &parts[size_t(part)]);
    return {size_t(parts[0]), size_t(parts[1]), size_t(parts[2])};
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

/// Asking cuDNN before the job has used it could make it load more of itself.
void note_version_but_cudnns(const stacks::Module& module, const char* path) {
  if (!module.name.view().starts_with("libcudnn.")) note_version(module, path);
}

}  // namespace

void note_version_once(Word function) {
  const stacks::Module* module = stacks::module_at(function);
  if (module != nullptr && noted_modules.find(module->id) == 0) {
    note_version(*module, path_of(function));
    note_driver_version();
  }
}

void note_all_versions(Library in_use) {
  stacks::for_each_library(in_use == Library::Cudnn ? note_version : note_version_but_cudnns);
  note_driver_version();
  static PER_PROCESS Once has_told;
  if (driver::is_loaded() || !has_told.first()) return;
  Text<1536> search;
  search << "libcuda.so.1 is not loaded; it is looked for in LD_LIBRARY_PATH ("
         << (environment_value("LD_LIBRARY_PATH").empty() ? "unset"
                                                          : environment_value("LD_LIBRARY_PATH"))
         << "), in /etc/ld.so.cache and in the system's library folders";
  record::add_fact(format::fact::kDriverSearch, search.view());
}

void note_driver_version() {
  uint32_t& version = record::header().driver_version;
  if (load(version) == 0) store(version, static_cast<uint32_t>(driver::version()));
}

}  // namespace cuguard::failure
