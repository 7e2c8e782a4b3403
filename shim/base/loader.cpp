#include "base/loader.h"

#include <link.h>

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
  dl_iterate_phdr(
      [](dl_phdr_info* module, size_t /*size*/, void* data) {
        *static_cast<uint64_t*>(data) = module->dlpi_subs;
        return 1;
      },
      &count);
  return count;
}

void* open_library(const char* name, int flags) {
  void* handle = dlopen(name, flags);
  if (handle == nullptr) dlerror();
  return handle;
}

void* find_in_library(const char* library, const char* name) {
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

// dladdr would do, but it searches all of a module's symbols, and PyTorch's have very many.
const char* path_of(Word address) {
  struct Search {
    Word address;
    const char* path;
  } search{address, ""};
  dl_iterate_phdr(
      [](dl_phdr_info* module, size_t /*size*/, void* data) {
        auto& wanted = *static_cast<Search*>(data);
        for (size_t index = 0; index < module->dlpi_phnum; ++index) {
          const ElfW(Phdr)& segment = module->dlpi_phdr[index];
          if (segment.p_type == PT_LOAD &&
              wanted.address - module->dlpi_addr - segment.p_vaddr < segment.p_memsz) {
            wanted.path = module->dlpi_name;
            return 1;
          }
        }
        return 0;
      },
      &search);
  return search.path;
}

bool is_in_shim(Word address) { return address >= word(__ehdr_start) && address < word(__etext); }

}  // namespace cuguard
