// Programs that notice whether anything but their own calls has happened.
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <malloc.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>

#include "process/children/scenario.h"

namespace {

std::atomic<int> trapped_calls;

/// From here on, each system call of this thread but write, exit and a clock's is counted and
/// fails.
bool trap_system_calls() {
  signal(SIGSYS, [](int) { ++trapped_calls; });
  std::vector<sock_filter> rules = {BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, nr))};
  for (const unsigned allowed : {SYS_write, SYS_exit_group, SYS_rt_sigreturn, SYS_clock_gettime}) {
    rules.push_back(BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, allowed, 0, 1));
    rules.push_back(BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW));
  }
  rules.push_back(BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_TRAP));
  const sock_fprog program{static_cast<unsigned short>(rules.size()), rules.data()};
  return prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 &&
         prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program) == 0;
}

}  // namespace

SCENARIO(hot_loop_without_system_calls) {
  void* blas = make_blas();
  const cufftHandle plan = make_plan();
  for (int step = 0; step < 200'000; ++step) {
    if (step == 100) say("filtered", trap_system_calls() ? 1 : 0);
    multiply(blas);
    execute(plan);
  }
  say("trapped", trapped_calls);
  syscall(SYS_exit_group, 0);
}

SCENARIO(errno_across_calls) {
  const auto keeps_errno = [](const auto& call) {
    errno = EDOM;
    call();
    return errno == EDOM;
  };
  void* memory = nullptr;
  cufftHandle plan = 0;
  EXPECT(keeps_errno([] { cuInit(0); }));
  EXPECT(keeps_errno([&] { cudaMalloc(&memory, kMiB); }));
  EXPECT(keeps_errno([&] { cufftPlan1d(&plan, 64, CUFFT_C2C, 1); }));
  EXPECT(keeps_errno([&] { cufftXtExec(plan, nullptr, nullptr, -1); }));
  EXPECT(keeps_errno([&] { cudaFree(memory); }));
  EXPECT(keeps_errno([&] { cudaMalloc(&memory, 1000 * sim::kGiB); }));
  EXPECT(keeps_errno([&] { cudaMalloc(&memory, sim_free_bytes(0) - kMiB); }));
  EXPECT(keeps_errno([&] { sim_take(0, sim_free_bytes(0)); }));
  EXPECT(keeps_errno([&] { cublasCreate_v2(&memory); }));
  EXPECT(keeps_errno([] { signal(SIGSEGV, SIG_DFL); }));
}

/// Threads sleep in calls that a signal would cut short, while a collective hangs.
SCENARIO(sleep_through_a_hang) {
  std::array<ncclComm*, 2> comms{};
  EXPECT(ncclCommInitAll(comms.data(), 2, nullptr) == 0);
  ncclComm* comm = comms[0];
  EXPECT(cudaSetDevice(0) == cudaSuccess);
  EXPECT(ncclAllReduce(nullptr, nullptr, 1, kNcclFloat, kNcclSum, comm, nullptr) == 0);
  on_threads(3, [](int index) {
    const timespec time{3, 0};
    if (index == 0) EXPECT(poll(nullptr, 0, 3000) == 0);
    if (index == 1) EXPECT(nanosleep(&time, nullptr) == 0);
    if (index == 2) EXPECT(sleep(3) == 0);
  });
  EXPECT(ncclCommAbort(comm) == 0);
}

/// A signal sent to the process must wait for the one thread that asks for it.
SCENARIO(wait_for_blocked_signal) {
  use_gpu();
  sleep_ms(50);
  sigset_t wanted;
  sigemptyset(&wanted);
  for (const int number : {SIGUSR1, SIGUSR2, SIGTERM}) sigaddset(&wanted, number);
  pthread_sigmask(SIG_BLOCK, &wanted, nullptr);
  for (const int number : {SIGUSR1, SIGUSR2, SIGTERM}) {
    kill(getpid(), number);
    sleep_ms(20);
    EXPECT(sigwaitinfo(&wanted, nullptr) == number);
  }
}

SCENARIO(null_arguments) {
  EXPECT(cudaSetDevice(0) == cudaSuccess);
  void* memory = nullptr;
  cufftHandle plan = 0;
  EXPECT(cufftCreate(&plan) == CUFFT_SUCCESS);
  const std::vector<int> statuses = {
      cudaMalloc(nullptr, kMiB),
      cudaMalloc(&memory, 0),
      cudaMalloc(&memory, SIZE_MAX),
      cudaMallocPitch(nullptr, nullptr, 1, 1),
      cudaMallocPitch(&memory, nullptr, SIZE_MAX, SIZE_MAX),
      cudaMallocManaged(nullptr, kMiB),
      cudaMallocAsync(nullptr, kMiB, nullptr),
      cudaMallocAsync(&memory, SIZE_MAX, nullptr),
      cudaMallocFromPoolAsync(&memory, kMiB, nullptr, nullptr),
      cudaHostAlloc(nullptr, kMiB, 0),
      cudaHostRegister(nullptr, kMiB, 0),
      cudaFree(nullptr),
      cudaFree(&memory),
      cudaFreeAsync(nullptr, nullptr),
      cudaFreeHost(nullptr),
      cudaMemGetInfo(nullptr, nullptr),
      cuMemAlloc(nullptr, kMiB),
      cuMemCreate(nullptr, kMiB, nullptr, 0),
      cuMemPoolCreate(nullptr, nullptr),
      cuGetProcAddress(nullptr, nullptr, 13000, 0, nullptr),
      cuGetProcAddress("cuMemAlloc", nullptr, 13000, 0, nullptr),
      cuStreamCreate(nullptr, 0),
      cuStreamBeginCapture(nullptr, CU_STREAM_CAPTURE_MODE_GLOBAL),
      cuLaunchKernel(nullptr, 1, 1, 1, 1, 1, 1, 0, nullptr, nullptr, nullptr),
      cuLaunchKernelEx(nullptr, nullptr, nullptr, nullptr),
      cuGraphLaunch(nullptr, nullptr),
      cufftCreate(nullptr),
      cufftPlan1d(nullptr, 8, CUFFT_C2C, 1),
      cufftPlanMany(nullptr, 2, nullptr, nullptr, 0, 0, nullptr, 0, 0, CUFFT_C2C, 1),
      cufftXtMakePlanMany(plan, 3, nullptr, nullptr, 0, 0, CUDA_C_32F, nullptr, 0, 0, CUDA_C_32F, 1,
                          nullptr, CUDA_C_32F),
      cufftDestroy(0),
      cufftXtFree(nullptr),
      cublasCreate_v2(nullptr),
      cublasDestroy_v2(nullptr),
      cudnnCreate(nullptr),
      cudnnBackendExecute(nullptr, &memory, nullptr),
      cusolverDnCreate(nullptr),
      ncclCommInitRank(nullptr, 1, {}, 0),
      ncclCommInitRankScalable(nullptr, 1, 0, 1, nullptr, nullptr),
      ncclCommInitAll(nullptr, 2, nullptr),
      ncclCommSplit(nullptr, 0, 0, nullptr, nullptr),
      ncclCommShrink(nullptr, nullptr, 3, nullptr, nullptr, 0),
      ncclAllReduce(nullptr, nullptr, 1, kNcclFloat, kNcclSum, nullptr, nullptr),
      ncclSend(nullptr, 1, kNcclFloat, -5, nullptr, nullptr),
      ncclCommGetAsyncError(nullptr, nullptr),
      ncclGroupEnd(),
      ncclCommAbort(nullptr),
      ncclCommDestroy(nullptr),
      sigaction(SIGSEGV, nullptr, nullptr),
      sigaction(-1, nullptr, nullptr),
      sigaction(1000, nullptr, nullptr)};
  for (const int status : statuses) say("status", status);
}
