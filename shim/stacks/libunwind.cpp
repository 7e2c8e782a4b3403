#include "stacks/libunwind.h"

#include "arch/arch.h"

#if CUGUARD_CHAINS_FRAMES
// The Walker follows the chain itself, and libunwind could do no more.
namespace cuguard::stacks {
void load_libunwind() {}
bool has_libunwind() { return false; }
std::span<Word> libunwind_backtrace(Word /*first*/, std::span<Word> /*buffer*/) { return {}; }
void flush_libunwind() {}
}  // namespace cuguard::stacks
#else

#define UNW_LOCAL_ONLY
#include <libunwind.h>

#include <cstdlib>
#include <memory>

#include "base/loader.h"
#include "base/memory.h"
#include "record/journal.h"
#include "stacks/shapes.h"

namespace cuguard::stacks {
namespace {

constexpr const char* kName = "libunwind.so.8";

struct Libunwind {
  decltype(&unw_backtrace) backtrace;
  decltype(&unw_flush_cache) flush_cache;
  unw_addr_space_t address_space;
  bool is_patched;
};

// Written once, by the thread that opens the record.
// A forked child does without: libunwind takes the loader's lock, which the child may never get.
PER_PROCESS Libunwind libunwind{};

// libunwind's own check of an address writes it to a pipe that it keeps open. After the job has
// closed that descriptor and opened another, the write would land in the job's file.
__attribute__((no_sanitize("address"))) int access_memory(unw_addr_space_t /*space*/,
                                                          unw_word_t address, unw_word_t* value,
                                                          int write, void* /*argument*/) {
  if (write != 0) return -UNW_EINVAL;
  const size_t depth = own_stack.top - arch::here().sp;
  const size_t below_top = own_stack.top - address;
  if (depth < own_stack.size && below_top <= depth && below_top >= sizeof *value) {
    __builtin_memcpy(value, as<void>(address), sizeof *value);
    return 0;
  }
  return copy_safely(value, address, sizeof *value) ? 0 : -UNW_EINVAL;
}

void* open_libunwind() {
  // The preloaded name may be a link to the shim.
  const std::unique_ptr<char, void (*)(void*)> shim(
      realpath(path_of(word(&open_libunwind)), nullptr), free);
  Path beside;
  if (shim != nullptr) beside << shim.get();
  beside.cut(beside.view().rfind('/') + 1) << kName;
  void* handle = open_library(beside.c_str(), RTLD_NOW | RTLD_LOCAL);
  return handle != nullptr ? handle : open_library(kName, RTLD_NOW | RTLD_LOCAL);
}

}  // namespace

void load_libunwind() {
  if (process.forked) return;
  void* handle = open_libunwind();
  decltype(&unw_backtrace) backtrace = nullptr;
  auto* space = static_cast<unw_addr_space_t*>(
      handle != nullptr ? find_symbol(handle, CUGUARD_QUOTE_VALUE(unw_local_addr_space)) : nullptr);
  if (space == nullptr || !find_function(backtrace, handle, "unw_backtrace") ||
      !find_function(libunwind.flush_cache, handle, CUGUARD_QUOTE_VALUE(unw_flush_cache))) {
    record::note_lack("libunwind",
                      "libunwind.so.8 is neither beside the shim nor installed, so native stacks "
                      "end at the first frame without an unwind table");
    return;
  }
  libunwind.address_space = *space;
  store(libunwind.backtrace, backtrace);
}

bool has_libunwind() { return load(libunwind.backtrace) != nullptr; }

std::span<Word> libunwind_backtrace(Word first, std::span<Word> buffer) {
  if (!has_libunwind()) return {};
  const ForkFence fence;
  // Not at load time, since this initialises libunwind, which opens its pipe.
  if (!load(libunwind.is_patched)) {
    auto* accessors_of = reinterpret_cast<decltype(&unw_get_accessors)>(
        find_beside(word(libunwind.backtrace), CUGUARD_QUOTE_VALUE(unw_get_accessors)));
    if (accessors_of == nullptr) return {};
    accessors_of(libunwind.address_space)->access_mem = access_memory;
    store(libunwind.is_patched, true);
  }
  const int count =
      libunwind.backtrace(as<void*>(word(buffer.data())), static_cast<int>(buffer.size()));
  const std::span<Word> all = buffer.first(static_cast<size_t>(std::max(count, 0)));
  return {std::ranges::find(all, first), all.end()};
}

void flush_libunwind() {
  if (has_libunwind()) libunwind.flush_cache(libunwind.address_space, 0, 0);
}

}  // namespace cuguard::stacks
#endif
