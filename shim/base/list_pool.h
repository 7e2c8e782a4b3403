// Linked lists whose nodes share one fixed array, and are used again. Its user provides the lock.
// All zeroes is the empty pool, and the empty list.
#pragma once

#include <array>
#include <cstdint>

namespace cuguard {

struct PooledList {
  uint32_t first;
  uint32_t last;
};

template <typename Value, size_t Capacity>
class ListPool {
 public:
  /// False when the pool is full.
  bool append(PooledList& list, const Value& value) {
    if (free_ == 0 && used_ == Capacity) return false;
    const uint32_t index = free_ != 0 ? free_ : ++used_;
    if (free_ != 0) free_ = node(free_).next;
    node(index) = {value, 0};
    (list.last != 0 ? node(list.last).next : list.first) = index;
    list.last = index;
    return true;
  }

  void clear(PooledList& list) {
    if (list.first == 0) return;
    for (uint32_t index = list.first; index != 0; index = node(index).next) node(index).value = {};
    node(list.last).next = free_;
    free_ = list.first;
    list = {};
  }

  /// The first value for which `condition` holds, or null.
  template <typename Condition>
  Value* find(const PooledList& list, Condition condition) {
    for (uint32_t index = list.first; index != 0; index = node(index).next) {
      if (condition(node(index).value)) return &node(index).value;
    }
    return nullptr;
  }

  template <typename Visit>
  void for_each(const PooledList& list, Visit visit) {
    find(list, [&visit](Value& value) { return visit(value), false; });
  }

  /// The values of all lists, and empty ones. No node ever moves, so this needs no lock.
  template <typename Visit>
  void for_all(Visit visit) const {
    for (uint32_t index = 0; index < used_; ++index) visit(nodes_[index].value);
  }

 private:
  struct Node {
    Value value;
    uint32_t next;
  };

  Node& node(uint32_t index) { return nodes_[index - 1]; }

  uint32_t free_ = 0;
  uint32_t used_ = 0;
  std::array<Node, Capacity> nodes_{};
};

}  // namespace cuguard
