#include "base/loader.h"

#include <span>

#include "base/process.h"

// From the linker.
extern "C" const char __ehdr_start[] __attribute__((visibility("hidden")));
extern "C" const char __etext[] __attribute__((visibility("hidden")));

namespace cuguard {
namespace {

using Dlclose = int(void*);

/// Any thread fills these in, with the same values. A forked child keeps them.
struct RealFunctions {
  Dlsym dlsym;
  Dlclose* dlclose;
};

constinit RealFunctions real{};

}  // namespace

// Sanitizer runtimes get here before they are ready for instrumented code.
__attribute__((no_sanitize("address", "thread", "undefined"))) Dlsym real_dlsym() {
  Dlsym known = __atomic_load_n(&real.dlsym, __ATOMIC_ACQUIRE);
  if (known == nullptr) {
    known = reinterpret_cast<Dlsym>(dlvsym(RTLD_NEXT, "dlsym", arch::kFirstDlsymVersion));
    __atomic_store_n(&real.dlsym, known, __ATOMIC_RELEASE);
  }
  return known;
}

void* find_symbol(void* handle, const char* name) {
  void* symbol = real_dlsym()(handle, name);
  if (symbol == nullptr) dlerror();
  return symbol;
}

int real_dlclose(void* handle) { return next_function(real.dlclose, "dlclose")(handle); }

uint64_t count_unloaded_modules() {
  uint64_t count = 0;
  for_each_module([&count](const dl_phdr_info& module) {
    count = module.dlpi_subs;
    return false;
  });
  return count;
}

void* open_library(const char* name, int flags) {
  const ForkFence fence;
  void* handle = dlopen(name, flags);
  if (handle == nullptr) dlerror();
  return handle;
}

void* find_in_library(const char* library, const char* name) {
  const ForkFence fence;
  void* handle = open_library(library, RTLD_LAZY | RTLD_NOLOAD);
  if (handle == nullptr) return nullptr;
  void* symbol = find_symbol(handle, name);
  real_dlclose(handle);
  return symbol;
}

void* find_beside(Word address, const char* name) {
  const char* path = path_of(address);
  return *path == '\0' ? nullptr : find_in_library(path, name);
}

size_t symbol_size(Word address) {
  Dl_info info{};
  void* symbol = nullptr;
  const bool is_found = dladdr1(as<void>(address), &info, &symbol, RTLD_DL_SYMENT) != 0;
  return is_found && symbol != nullptr ? static_cast<ElfW(Sym)*>(symbol)->st_size : 0;
}

// dladdr searches all of a module's symbols, and PyTorch's have very many. But only its lock is
// sure to be free in a forked child.
const char* path_of(Word address) {
  const char* path = "";
  if (process.forked) {
    Dl_info info{};
    void* link = nullptr;
    const bool is_found = dladdr1(as<void>(address), &info, &link, RTLD_DL_LINKMAP) != 0;
    return is_found ? static_cast<link_map*>(link)->l_name : path;
  }
  for_each_module([&](const dl_phdr_info& module) {
    for (const ElfW(Phdr) & segment : std::span(module.dlpi_phdr, module.dlpi_phnum)) {
      if (segment.p_type == PT_LOAD &&
          address - module.dlpi_addr - segment.p_vaddr < segment.p_memsz) {
        path = module.dlpi_name;
        return false;
      }
    }
    return true;
  });
  return path;
}

bool is_in_shim(Word address) { return address >= word(__ehdr_start) && address < word(__etext); }

}  // namespace cuguard
