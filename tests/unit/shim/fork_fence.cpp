#include "base/fork_fence.h"

#include <atomic>
#include <chrono>
#include <thread>
#include <vector>

#include "unit/catch.h"

TEST_CASE("no fenced scope overlaps another thread's fork, though its own thread may fork") {
  std::atomic<int> inside = 0;
  std::atomic<int> overlaps = 0;
  const auto work = [&inside] {
    ++inside;
    std::this_thread::sleep_for(std::chrono::microseconds(100));
    --inside;
  };
  const auto fork = [&] {
    cuguard::begin_fork();
    { const cuguard::ForkFence in_fork_handler; }
    overlaps += inside;
    std::this_thread::sleep_for(std::chrono::microseconds(100));
    overlaps += inside;
    cuguard::end_fork();
  };
  // The fence's patience is 2 s, so a thread that waited for itself would take minutes.
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds(30);
  std::vector<std::jthread> threads;
  threads.emplace_back([&] {
    for (int round = 0; round < 100 && std::chrono::steady_clock::now() < deadline; ++round) {
      if (round % 2 == 0) fork();
      const cuguard::ForkFence outer;
      if (round % 2 == 1) fork();
      work();
    }
  });
  for (int index = 0; index < 3; ++index) {
    threads.emplace_back([&] {
      for (int round = 0; round < 200; ++round) {
        const cuguard::ForkFence outer;
        { const cuguard::ForkFence inner; }
        work();
      }
    });
  }
  threads.clear();
  CHECK(overlaps == 0);
  CHECK(std::chrono::steady_clock::now() < deadline);
}
