// The marking half of a collection: which frames and names stay.
#pragma once

#include "record/journal.h"
#include "stacks/frame_tree.h"

namespace cuguard::stacks {

/// It is large, and made for each collection from zeroed memory. Under new_stack_mutex.
class LiveSet {
 public:
  /// The bytes to map for one.
  static size_t size();

  /// Keeps all that a verdict may rest on, and then the stacks of the newest calls, launches and
  /// failures. The oldest of those lose theirs where the tables would stay too full.
  void mark(std::span<const uint32_t> just_stored);

  /// Of a stack that a verdict may rest on.
  void keep(uint32_t stack);

  const FrameSet& frames() const { return frames_; }
  /// For a note in the journal of code.
  bool has(const format::Note& note) const;

 private:
  /// Functions by their slots, and then modules by a remainder of their ids.
  static constexpr size_t kNames = size_t{1} << 16U;

  struct Recent {
    uint64_t age;
    std::array<uint32_t, 2> stacks;
  };

  static size_t name_of(const format::Note& note);
  static size_t most_recent();
  std::span<Recent> recent() { return {as<Recent>(word(this + 1)), recent_count_}; }

  void keep_name(size_t name);
  bool keep_within(uint32_t stack, size_t eighths);
  void keep_call(const format::Call& call);
  void keep_tables();
  void keep_note(const format::Note& note);
  void keep_modules_in(const format::Note& stack);
  void add_recent(uint64_t time, uint32_t one, uint32_t other);
  void rank_recent(size_t first);

  FrameSet frames_;
  std::array<bool, kNames> names_;
  std::array<uint32_t, kNames> name_bytes_;
  std::array<Word, 1024> foreign_addresses_;  ///< That no module in the journal of code holds.
  std::array<const format::Note*, 8192> modules_;
  size_t module_count_;
  size_t frame_count_;
  size_t function_count_;
  size_t byte_count_;
  size_t recent_count_;
};

/// The one that is being marked.
inline PER_PROCESS LiveSet* live_set = nullptr;

}  // namespace cuguard::stacks
