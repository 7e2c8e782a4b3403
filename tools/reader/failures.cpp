#include "reader/failures.h"

#include <algorithm>
#include <numeric>
#include <span>
#include <tuple>

namespace cuguard::tool {
namespace {

/// What goes last comes first.
enum class Worth : uint8_t { Landmark, FirstOrLastAlike, Repeat };

std::vector<Worth> worth_of(const std::vector<Failure>& failures) {
  std::vector<Worth> worth(failures.size(), Worth::Repeat);
  // Raises the first and the last failure of each key.
  const auto raise = [&](Worth to, auto key_of) {
    std::map<decltype(key_of(failures[0].note)), std::pair<size_t, size_t>> ends;
    for (size_t index = 0; index < failures.size(); ++index)
      ends.try_emplace(key_of(failures[index].note), index, index).first->second.second = index;
    for (const auto& [key, each] : ends) worth[each.first] = worth[each.second] = to;
  };
  raise(Worth::FirstOrLastAlike, [](const format::FailureNote& note) {
    const Call& call = note.call;
    return std::tuple(call.function, call.status, call.thread, call.native_stack,
                      call.python_stack);
  });
  raise(Worth::Landmark, [](const format::FailureNote& note) {
    return std::pair(note.severity, note.context_error);
  });
  return worth;
}

}  // namespace

bool thin_failures(std::vector<Failure>& failures, size_t most) {
  if (failures.size() <= most) return false;
  const std::vector<Worth> worth = worth_of(failures);
  std::vector<size_t> order(failures.size());
  std::iota(order.begin(), order.end(), 0);
  // The end tells more than the start, so three times as many stay there.
  std::ranges::stable_sort(order, {}, [&](size_t index) {
    return std::pair(worth[index], std::min(3 * index, failures.size() - 1 - index));
  });
  const bool lost_one = std::ranges::any_of(std::span(order).subspan(most), [&](size_t index) {
    return worth[index] != Worth::Repeat &&
           failures[index].note.severity == format::Severity::Error;
  });
  order.resize(most);
  std::ranges::sort(order);
  std::vector<Failure> kept;
  kept.reserve(failures.size());
  for (const size_t index : order) kept.push_back(std::move(failures[index]));
  failures = std::move(kept);
  return lost_one;
}

}  // namespace cuguard::tool
