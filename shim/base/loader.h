// The dynamic loader, past the shim's own hooks. These take the loader's lock, so no lock of the
// shim's may be held around them.
#pragma once

#include <dlfcn.h>
#include <link.h>

#include "arch/arch.h"
#include "base/fork_fence.h"

namespace cuguard {

using Dlsym = void* (*)(void*, const char*);

/// glibc's dlsym. It works before any constructor has run.
Dlsym real_dlsym();

/// Null when there is no such symbol. It leaves no error for dlerror.
void* find_symbol(void* handle, const char* name);

template <typename Function>
bool find_function(Function*& function, void* handle, const char* name) {
  function = reinterpret_cast<Function*>(find_symbol(handle, name));
  return function != nullptr;
}

/// The definition that a hook of libc's `name` stands in front of, kept in `cache`.
template <typename Function>
Function* next_function(Function*& cache, const char* name) {
  Function* known = __atomic_load_n(&cache, __ATOMIC_ACQUIRE);
  if (known == nullptr && find_function(known, RTLD_NEXT, name)) {
    __atomic_store_n(&cache, known, __ATOMIC_RELEASE);
  }
  return known;
}

int real_dlclose(void* handle);

/// Calls `visit` with each loaded module, until it returns false. No fork resets the lock of this.
template <typename Visit>
void for_each_module(Visit visit) {
  const ForkFence fence;
  dl_iterate_phdr([](dl_phdr_info* module, size_t /*size*/,
                     void* data) { return (*static_cast<Visit*>(data))(*module) ? 0 : 1; },
                  &visit);
}

/// Rises whenever a module is unloaded.
uint64_t count_unloaded_modules();

/// Like dlopen, but it leaves no error for dlerror.
void* open_library(const char* name, int flags);

/// `name` as a loaded library and those that it needs define it. It loads nothing.
void* find_in_library(const char* library, const char* name);

/// The same, for the library that holds `address`.
void* find_beside(Word address, const char* name);

/// The file that holds `address`, or "".
const char* path_of(Word address);

/// Of the exported variable at `address`, or 0.
size_t symbol_size(Word address);

bool is_in_shim(Word address);

}  // namespace cuguard
