// Makes a call many times with no Python between, and stands in for a compiled operator's module.
#include <array>
#include <cstdint>
#include <ctime>
#include <tuple>

namespace {

using Word = uintptr_t;
using Words = std::array<Word, 11>;

int64_t thread_time() {
  timespec time{};
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
  return time.tv_sec * 1'000'000'000 + time.tv_nsec;
}

}  // namespace

/// The thread's processor time for all of them, in nanoseconds; or -1 when one failed.
extern "C" int64_t repeat(int (*function)(...), const Words* arguments, int count) {
  const int64_t start = thread_time();
  for (int done = 0; done < count; ++done) {
    if (std::apply(function, *arguments) != 0) return -1;
  }
  return thread_time() - start;
}
