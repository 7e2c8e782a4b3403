// The table of modules: which one holds an address, and which one has an id. It takes no lock, and
// any thread may use it. All zeroes is the empty table. Signal-safe.
#pragma once

#include <span>

#include "arch/word.h"
#include "base/text.h"
#include "cuguard/format.h"

namespace cuguard::stacks {

/// What the loader and the file say of a loaded module.
struct ModuleImage {
  format::Library library;
  bool is_shim;
  Word start;
  Word end;
  Word bias;
  Word unwind_index;   ///< Its .eh_frame_hdr, or 0.
  Word link;           ///< Its link_map.
  uint64_t name_hash;  ///< Of the loader's name for it.
  uint64_t identity;   ///< The same only for the same file at the same place.
  Text<64> name;       ///< Without the folder.
};

struct Module : ModuleImage {
  enum class State : uint8_t { Free, Changing, Loaded, Unloaded };

  uint32_t id;  ///< From 1 and below 2^31. No other module ever has it.
  State state;
  bool in_cached_stack;
  bool has_note;
  /// Another module has had a note for these addresses since, and a reader takes the latest.
  bool is_note_outdated;
};

class ModuleTable {
 public:
  static constexpr size_t kCapacity = format::capacity(format::Limit::Modules);
  /// The last slots are for the modules that decide who owns an allocation.
  static constexpr size_t kKeptForLibraries = 128;

  /// The loaded module that `find` last gave for this page, or null. It takes constant time.
  Module* find_recent(Word address);

  /// The loaded module that holds `address`, or null.
  Module* find(Word address);

  /// Null for 0, and once the module's slot has gone to another.
  Module* find_id(uint32_t id);

  /// Null when there is no room. An unloaded module that comes back gets its entry again. Two
  /// threads may add one module at once, which only lists it twice.
  Module* add(const ModuleImage& image);

  /// Every slot that has been used, in any state.
  std::span<Module> slots();

 private:
  static size_t hint_place(Word address);
  Module* take_former_slot(uint64_t identity);
  Module* take_slot(size_t count);

  uint32_t used_ = 0;
  uint32_t reuses_ = 0;
  std::array<uint16_t, 16384> hints_{};  ///< Slots, by a hash of the page.
  std::array<Module, kCapacity> modules_{};
};

}  // namespace cuguard::stacks
