#include "reader/parallel.h"

#include <algorithm>
#include <atomic>
#include <exception>
#include <mutex>
#include <system_error>
#include <thread>
#include <vector>

namespace cuguard::tool {

void for_each_index(size_t count, const std::function<void(size_t)>& work) {
  // Threads mostly wait for a file server, so their number does not follow the cores.
  constexpr size_t kMostThreads = 8;
  constexpr size_t kLeastShare = 64;
  std::atomic<size_t> next = 0;
  std::mutex mutex;
  std::exception_ptr failure;
  const auto drain = [&] {
    try {
      for (size_t index = next++; index < count; index = next++) work(index);
    } catch (...) {
      next = count;
      const std::lock_guard lock(mutex);
      if (!failure) failure = std::current_exception();
    }
  };
  std::vector<std::thread> helpers;
  try {
    while (helpers.size() + 1 < std::min(kMostThreads, count / kLeastShare)) {
      helpers.emplace_back(drain);
    }
  } catch (const std::system_error&) {  // NOLINT(bugprone-empty-catch)
    // A login node limits threads: those that started do the work.
  }
  drain();
  for (std::thread& helper : helpers) helper.join();
  if (failure) std::rethrow_exception(failure);
}

}  // namespace cuguard::tool
