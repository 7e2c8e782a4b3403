#include <fmt/core.h>

#include <algorithm>
#include <charconv>

#include "analysis/rules/shortage.h"

namespace cuguard::tool {
namespace {

using Version = std::array<int, 3>;

Version parse_version(std::string_view text) {
  Version version{};
  for (int& part : version) {
    std::from_chars(text.begin(), text.end(), part);
    text.remove_prefix(std::min(text.size(), text.substr(0, text.find('.')).size() + 1));
  }
  return version;
}

Library family_of(Library library) {
  return library == Library::CublasLt ? Library::Cublas : library;
}

/// The library that the case points at: the failing one, or one that an exception names.
Library suspect_library(const Case& c) {
  if (c.failure != nullptr) return c.library();
  if (c.exception_mentions({"cudnn"})) return Library::Cudnn;
  return c.exception_mentions({"cublas"}) ? Library::Cublas : Library::None;
}

bool install_is_mixed(const Case& c) {
  if (c.failure != nullptr && c.function().note.library == Library::Cudnn &&
      mentions(status_text(Library::Cudnn, c.call().status), {"version_mismatch"})) {
    return true;
  }
  const bool callers_fault = c.failure != nullptr && blames_the_caller(c) &&
                             !mentions(status_text(c.function().note.library, c.call().status),
                                       {"loading_failed", "not_supported", "missing"});
  return !callers_fault && !mixed_install_text(c.process, suspect_library(c)).empty();
}

Finding explain_mix(const Case& c) {
  const Library library = family_of(suspect_library(c));
  Finding finding = c.finding(fmt::format(
      "parts of {} came from two installs with different versions", library_name(library)));
  finding.add(mixed_install_text(c.process, library));
  const std::string_view search = c.process.variable("LD_LIBRARY_PATH");
  if (!search.empty()) finding.add("LD_LIBRARY_PATH=" + shorten(search, 200));
  finding.remedy = fmt::format(
      "keep one install of {}: take the other's folder out of LD_LIBRARY_PATH, or remove it.",
      library_name(library));
  return finding;
}

/// The first releases with code for a generation of GPUs.
struct Generation {
  int capability;
  const char* cuda;
  std::array<const char*, 5> libraries;  ///< cuFFT, cuBLAS, cuDNN, cuSOLVER, NCCL.
};

constexpr std::array<Generation, 3> kGenerations = {{
    {100, "12.8", {"11.3.3", "12.8", "9.7", "11.7.2", "2.25"}},
    {89, "11.8", {"10.9", "11.11", "8.6", "11.4.1", "2.15"}},
    {80, "11.0", {"10.1.3", "11.0", "8.0", "10.4", "2.7"}},
}};

/// The GPU's generation and the version that it needs, when the failing library is older.
std::pair<const Generation*, const char*> needed_version(const Case& c) {
  constexpr std::array kOrder = {Library::Cufft, Library::Cublas, Library::Cudnn, Library::Cusolver,
                                 Library::Nccl};
  const Device* device = device_of(c.process, c.call());
  const auto* const place = std::ranges::find(kOrder, family_of(c.library()));
  const std::string version = library_version(c.process, c.library());
  if (device == nullptr || place == kOrder.end() || version.empty()) return {};
  for (const Generation& generation : kGenerations) {
    if (device->entry.compute_major * 10 + device->entry.compute_minor < generation.capability)
      continue;
    const char* needed = generation.libraries[static_cast<size_t>(place - kOrder.begin())];
    if (parse_version(version) < parse_version(needed)) return {&generation, needed};
    break;
  }
  return {};
}

bool library_predates_gpu(const Case& c) {
  if (c.failure == nullptr || needed_version(c).first == nullptr) return false;
  const std::string status = status_text(c.function().note.library, c.call().status);
  if (blames_the_caller(c) && !mentions(status, {"arch_mismatch", "not_supported"})) return false;
  bool has_worked = false;
  c.record.each_call([&](const Call& call) {
    const format::FunctionNote& note = c.process.function(call.function).note;
    const bool runs_kernels =
        note.kind == FunctionKind::Execute || note.kind == FunctionKind::Collective;
    has_worked = has_worked || (runs_kernels && note.library == c.library() && call.status == 0 &&
                                call.state == format::CallState::Returned);
  });
  return !has_worked;
}

Finding explain_old_library(const Case& c) {
  const auto [generation, needed] = needed_version(c);
  const Device& device = *device_of(c.process, c.call());
  const std::string_view name = library_name(c.library());
  Finding finding = c.finding(
      fmt::format("{} {} is older than this GPU", name, library_version(c.process, c.library())));
  finding.add(fmt::format(
      "{} is an {}, of compute capability {}.{}, and {} had not yet run anything on it.",
      device_text(device), device.name, device.entry.compute_major, device.entry.compute_minor,
      name));
  finding.add(memory_aside(c));
  finding.remedy = fmt::format("use {} {} or later, as in a framework built for CUDA {} or later.",
                               name, needed, generation->cuda);
  return finding;
}

}  // namespace

std::string mixed_install_text(const Process& process, Library library) {
  if (family_of(library) != Library::Cublas && library != Library::Cudnn) return {};
  struct Part {
    const Module* module;
    std::string_view folder, stem;
    std::string version;
  };
  constexpr size_t kMostParts = 64;
  std::vector<Part> parts;
  for (const Module& module : process.modules) {
    if (family_of(module.note.library) != family_of(library) || parts.size() == kMostParts)
      continue;
    const std::string_view name = base_name(module.path);
    parts.push_back({&module,
                     std::string_view(module.path).substr(0, module.path.size() - name.size()),
                     name.substr(0, name.find('.')), module_version(process, module)});
  }
  for (const Part& one : parts) {
    for (const Part& other : parts) {
      // Two major versions can live side by side, each with its own parts.
      const bool differ = !one.version.empty() && !other.version.empty() &&
                          parse_version(one.version) != parse_version(other.version) &&
                          parse_version(one.version)[0] == parse_version(other.version)[0];
      if (differ && one.folder != other.folder && one.stem != other.stem) {
        return fmt::format("{} is {}, and {} is {}.", one.module->path, one.version,
                           other.module->path, other.version);
      }
    }
  }
  return {};
}

const Rule kLibraryMix = {Cause::LibraryMix, install_is_mixed, explain_mix};
const Rule kLibraryTooOld = {Cause::LibraryTooOld, library_predates_gpu, explain_old_library};

}  // namespace cuguard::tool
