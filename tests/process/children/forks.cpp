// Programs that fork while their other threads are busy.
#include <dlfcn.h>
#include <link.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>

#include "process/children/scenario.h"

namespace {

void in_child(const std::function<void()>& work) {
  const pid_t child = fork();
  if (child == 0) {
    alarm(10);
    work();
    _exit(0);
  }
  int status = -1;
  EXPECT(waitpid(child, &status, 0) == child && status == 0);
}

/// A runtime that another thread is starting at a fork never starts in the child.
void start_runtime() {
  int count = 0;
  EXPECT(cudaGetDeviceCount(&count) == cudaSuccess);
}

void expect_no_cuda() {
  void* memory = nullptr;
  EXPECT(cudaMalloc(&memory, 1) == cudaErrorInitializationError);
}

}  // namespace

SCENARIO(fork_under_load) {
  start_runtime();
  void* blas = make_blas();
  std::atomic<bool> done = false;
  on_threads(4, [&](int index) {
    for (int call = 0; index > 0 && !done; ++call) {
      multiply_at_depth(blas, call % 200, 1);
      if (call % 16 == 0) cudaFree(allocate(kMiB));
    }
    for (int round = 0; index == 0 && round < 40; ++round) {
      in_child([round] {
        if (round % 4 == 1) expect_no_cuda();
        if (round % 4 == 2) execlp("true", "true", nullptr);
        if (round % 4 == 3) EXPECT(dlopen("libcuda.so.1", RTLD_NOW) != nullptr);
      });
    }
    done = true;
  });
}

/// Another thread holds the lock of the loader's list.
SCENARIO(fork_while_modules_are_listed) {
  start_runtime();
  multiply(make_blas());
  sleep_ms(300);
  static std::atomic<bool> is_listing;
  on_threads(2, [&](int index) {
    if (index == 0) {
      while (!is_listing) sleep_ms(1);
      in_child(expect_no_cuda);
    } else {
      dl_iterate_phdr(
          [](dl_phdr_info* /*module*/, size_t /*size*/, void* /*data*/) {
            is_listing = true;
            sleep_ms(500);
            return 1;
          },
          nullptr);
    }
  });
}
