// A map from a non-zero word to a struct, with removal. It starts small, and maps more memory as it
// fills. Its user provides the lock. All zeroes is the empty map.
#pragma once

#include <algorithm>
#include <array>
#include <optional>
#include <span>

#include "base/system.h"

namespace cuguard {

/// It grows to 2^Bits slots at most, and never shrinks.
template <typename Value, unsigned Bits>
class SlotMap {
 public:
  static constexpr size_t kCapacity = (size_t{1} << Bits) / 4 * 3;

  /// False when the map is full or already holds the key.
  bool insert(uint64_t key, const Value& value) {
    if (key == 0 || (size_ >= slots().size() / 4 * 3 && !grow())) return false;
    Slot& slot = slots()[position(key)];
    if (slot.key != 0) return false;
    slot = {key, value};
    ++size_;
    return true;
  }

  /// Valid until the map is changed.
  Value* find(uint64_t key) {
    Slot& slot = slots()[position(key)];
    return slot.key != 0 ? &slot.value : nullptr;
  }

  std::optional<Value> take(uint64_t key) {
    const std::span<Slot> all = slots();
    const size_t mask = all.size() - 1;
    size_t hole = position(key);
    if (all[hole].key == 0) return std::nullopt;
    const Value value = all[hole].value;
    for (size_t next = (hole + 1) & mask; all[next].key != 0; next = (next + 1) & mask) {
      if (((next - home(all[next].key)) & mask) >= ((next - hole) & mask)) {
        all[hole] = all[next];
        hole = next;
      }
    }
    all[hole].key = 0;
    --size_;
    return value;
  }

  /// Removes the values for which `condition` holds. It may be asked twice about one that stays.
  template <typename Condition>
  void remove_if(Condition condition) {
    for (const Slot& slot : slots()) {
      while (slot.key != 0 && condition(slot.value)) take(slot.key);
    }
  }

  void clear() {
    for (Slot& slot : size_ != 0 ? slots() : std::span<Slot>()) slot.key = 0;
    size_ = 0;
  }

 private:
  static constexpr unsigned kFirstBits = std::min(Bits, 9U);
  struct Slot {
    uint64_t key;
    Value value;
  };

  unsigned bits() const { return kFirstBits + doublings_; }
  std::span<Slot> slots() {
    return {doublings_ != 0 ? mapped_ : first_.data(), size_t{1} << bits()};
  }
  size_t home(uint64_t key) const { return key * 0x9e3779b97f4a7c15U >> (64 - bits()); }
  size_t position(uint64_t key) {
    const std::span<Slot> all = slots();
    size_t index = home(key);
    while (all[index].key != 0 && all[index].key != key) index = (index + 1) & (all.size() - 1);
    return index;
  }

  __attribute__((noinline)) bool grow() {
    const std::span<Slot> old = slots();
    void* larger = bits() < Bits ? map_memory(2 * old.size_bytes()) : nullptr;
    if (larger == nullptr) return false;
    mapped_ = static_cast<Slot*>(larger);
    ++doublings_;
    for (const Slot& slot : old) {
      if (slot.key != 0) slots()[position(slot.key)] = slot;
    }
    if (old.data() != first_.data()) sys(SYS_munmap, old.data(), old.size_bytes());
    return true;
  }

  size_t size_ = 0;
  unsigned doublings_ = 0;
  Slot* mapped_ = nullptr;
  std::array<Slot, size_t{1} << kFirstBits> first_{};
};

}  // namespace cuguard
