// Calls cuFFT through stacks that a cache of stacks could confuse. It is built with optimisation,
// and `hard_stacks NAME ARGUMENT...` runs one kind of them.
#include <alloca.h>
#include <cufftXt.h>
#include <dlfcn.h>
#include <ucontext.h>

#include <array>
#include <csignal>
#include <cstdio>
#include <map>
#include <random>
#include <string>
#include <thread>
#include <vector>

#define FRAME __attribute__((noinline))

// A function with a frame pointer and no unwind table, as generated code is.
extern "C" void without_table(void (*next)());
asm(".text\nwithout_table: push %rbp; mov %rsp, %rbp; call *%rdi; pop %rbp; ret");

namespace {

cufftHandle plan = 0;
std::vector<std::string> arguments;

/// Also keeps its caller's last call from becoming a jump.
void use(const void* memory = nullptr) { asm volatile("" : : "r"(memory) : "memory"); }

FRAME void execute() {
  cufftXtExec(plan, nullptr, nullptr, CUFFT_FORWARD);
  use();
}

template <int Which>
FRAME void twin(void (*next)()) {
  next();
  asm volatile("" : : "i"(Which));
}

FRAME void with_alloca(size_t size) {
  use(alloca(size));
  execute();
  use();
}

/// The two allocations add up to the same size, so the old return addresses stay where they were.
template <int Which>
FRAME void shifted(size_t size) {
  use(alloca(size));
  with_alloca(4096 - size);
  asm volatile("" : : "i"(Which));
}

FRAME void realigned(size_t size, void (*next)()) {
  alignas(256) std::array<char, 256> wide;
  use(wide.data());
  use(alloca(size));
  next();
  use();
}

FRAME void recurse(unsigned depth) {
  depth == 0 ? execute() : recurse(depth - 1);
  use();
}

thread_local std::minstd_rand choices;

FRAME void wander() {
  switch (choices() % 6) {
    case 0:
      execute();
      break;
    case 1:
      twin<1>(wander);
      break;
    case 2:
      realigned(choices() % 4 * 64 + 1, wander);
      break;
    case 3:
      use(alloca(choices() % 4 * 64 + 1));
      wander();
      break;
    default:
      twin<2>(wander);
  }
  use();
}

void in_coroutine() {
  std::vector<char> stack(1U << 18U);
  ucontext_t caller;
  ucontext_t coroutine;
  getcontext(&coroutine);
  coroutine.uc_stack = {stack.data(), 0, stack.size()};
  coroutine.uc_link = &caller;
  makecontext(&coroutine, execute, 0);
  swapcontext(&caller, &coroutine);
}

void through_plugin(unsigned turn) {
  void* plugin = dlopen(arguments.at(turn % 2).c_str(), RTLD_NOW);
  auto* relay = reinterpret_cast<void (*)(void (*)())>(dlsym(plugin, "relay"));
  if (turn < 2) std::printf("relay%u %zu\n", turn, reinterpret_cast<size_t>(relay));
  relay(execute);
  dlclose(plugin);
}

void on_threads(unsigned turn) {
  std::array<std::jthread, 4> threads;
  for (unsigned seed = turn * 4; std::jthread & thread : threads) {
    thread = std::jthread([](unsigned own) { choices.seed(own), wander(); }, ++seed);
  }
}

}  // namespace

int main(int count, char** words) {
  arguments.assign(words + 2, words + count);
  std::signal(SIGUSR1, [](int) { execute(), use(); });
  const std::map<std::string, void (*)(unsigned)> kinds = {
      {"twins", [](unsigned turn) { (turn % 3 == 0 ? twin<1> : twin<2>)(execute); }},
      {"alloca",
       [](unsigned turn) { (turn % 3 == 0 ? shifted<1> : shifted<2>)(2048 - turn % 5 * 256); }},
      {"recursion", [](unsigned turn) { recurse(turn * 7 % 150); }},
      {"signal",
       [](unsigned turn) { (turn % 2 == 0 ? twin<1> : twin<2>)([] { std::raise(SIGUSR1); }); }},
      {"random", on_threads},
      {"dlclose", through_plugin},
      {"coroutine", [](unsigned) { in_coroutine(); }},
      {"no-table",
       [](unsigned turn) {
         (turn % 2 == 0 ? twin<1> : twin<2>)([] { without_table(execute), use(); });
       }},
  };
  if (cufftPlan1d(&plan, 256, CUFFT_C2C, 1) != CUFFT_SUCCESS) return 1;
  for (unsigned turn = 0; turn < 300; ++turn) kinds.at(words[1])(turn);
}
