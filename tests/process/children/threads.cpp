// Programs whose threads are busy or short-lived.
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>
#include <latch>

#include "process/children/progress.h"
#include "process/children/scenario.h"

namespace {

uint64_t status_field(const std::string& name) {
  std::ifstream status("/proc/self/status");
  std::string word;
  while (status >> word && word != name + ":") {
  }
  uint64_t value = 0;
  status >> value;
  return value;
}

}  // namespace

SCENARIO(busy) {
  const int file = open(arguments.at(0).c_str(), O_RDWR);
  auto& progress = *static_cast<Progress*>(
      mmap(nullptr, sizeof(Progress), PROT_READ | PROT_WRITE, MAP_SHARED, file, 0));
  void* blas = make_blas();
  on_threads(8, [&](int index) {
    while (true) {
      const uint32_t ticket = ++progress.tickets;
      multiply_at_depth(blas, static_cast<int>(ticket / 64 % 24), static_cast<int>(ticket));
      progress.finished[ticket % Progress::kKept] = ticket;
      if (ticket % 512 == 0) cudaFree(allocate(kMiB));
      if (progress.fault_now && progress.fault_now.exchange(false)) fault();
      if (ticket % 256 == static_cast<uint32_t>(index)) std::this_thread::yield();
    }
  });
}

/// `call_on_threads THREADS CALLS` ends with status 1, so that the dump is not shrunk.
SCENARIO(call_on_threads) {
  void* blas = make_blas();
  const cufftHandle plan = make_plan();
  on_threads(std::stoi(arguments.at(0)), [&](int /*index*/) {
    for (int call = 1; call <= std::stoi(arguments.at(1)); ++call) {
      multiply_at_depth(blas, call % 8, call);
    }
    execute(plan);
  });
  exit(1);
}

/// Each of four threads drives its own device, and waits in cudaFree for a long kernel.
SCENARIO(fault_with_four_devices) {
  for (int device = 0; device < 4; ++device) {
    std::thread([device] {
      pthread_setname_np(pthread_self(), ("replica-" + std::to_string(device)).c_str());
      EXPECT(cudaSetDevice(device) == cudaSuccess);
      void* memory = allocate((device + 1) * sim::kGiB);
      execute(make_plan());
      sim_occupy(nullptr, 100'000);
      cudaFree(memory);
    }).detach();
  }
  while (sim_synchronizations() < 4) sleep_ms(1);
  fault();
}

SCENARIO(short_threads) {
  void* blas = make_blas();
  const auto run_threads = [&](int rounds) {
    for (int round = 0; round < rounds; ++round) on_threads(4, [&](int) { multiply(blas); });
  };
  run_threads(100);
  const uint64_t before = status_field("VmSize");
  run_threads(1000);
  say("growth", std::max(before, status_field("VmSize")) - before);
  multiply(blas, 4321);
}

SCENARIO(leave_threads_through_cpp_frames) {
  static std::atomic<int> unwound;
  struct Guard {
    ~Guard() { ++unwound; }
  };
  const auto leave = [](void* by_exit) -> void* {
    const Guard guard;
    use_gpu();
    if (by_exit != nullptr) pthread_exit(nullptr);
    sleep_for_ever();
  };
  pthread_t exiting{};
  pthread_t cancelled{};
  pthread_create(&exiting, nullptr, leave, &unwound);
  pthread_create(&cancelled, nullptr, leave, nullptr);
  pthread_cancel(cancelled);
  pthread_join(exiting, nullptr);
  pthread_join(cancelled, nullptr);
  EXPECT(unwound == 2);
}

SCENARIO(smallest_thread_stack) {
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, 64 * sim::kKiB);
  const auto work = [](void*) -> void* {
    use_gpu();
    EXPECT(cufftXtExec(-1, nullptr, nullptr, -1) == CUFFT_INVALID_PLAN);
    return nullptr;
  };
  pthread_t thread{};
  EXPECT(pthread_create(&thread, &attributes, work, nullptr) == 0);
  pthread_join(thread, nullptr);
}

SCENARIO(count_threads) {
  sleep_ms(50);
  say("threads", status_field("Threads"));
}

SCENARIO(calls_during_exit) {
  static void* const blas = make_blas();
  struct Late {
    ~Late() {
      multiply(blas, 77);
      cudaFree(allocate(kMiB));
      say("late call");
    }
  };
  static const Late at_exit;
  std::thread([] { thread_local const Late at_thread_exit; }).join();
  for (int index = 0; index < 3; ++index) {
    std::thread([] {
      while (true) multiply(blas);
    }).detach();
  }
  sleep_ms(20);
}

/// The last thread of the program ends, and the process must end with it.
SCENARIO(main_thread_exits_first) {
  use_gpu();
  std::thread([] {
    sleep_ms(100);
    use_gpu();
  }).detach();
  pthread_exit(nullptr);
}
