// Unwinds in every way that a second unwinder in the process would break. Given a library, it first
// calls cuInit there, so that the shim has loaded libunwind.
#include <dlfcn.h>
#include <pthread.h>
#include <unistd.h>

#include <cstdio>
#include <stdexcept>

namespace {

struct Witness {
  const char* text;
  ~Witness() { std::puts(text); }
};

void* leave(void* /*unused*/) {
  const Witness witness{"unwound by pthread_exit"};
  pthread_exit(nullptr);
}

void* linger(void* /*unused*/) {
  const Witness witness{"unwound by pthread_cancel"};
  for (;;) pause();
}

}  // namespace

int main(int count, char** arguments) {
  if (count > 1) {
    void* init = dlsym(dlopen(arguments[1], RTLD_NOW), "cuInit");
    std::printf("cuInit gave %d\n", reinterpret_cast<int (*)(unsigned)>(init)(0));
  }
  try {
    const Witness witness{"unwound by an exception"};
    throw std::runtime_error("caught");
  } catch (const std::exception& error) {
    std::puts(error.what());
  }
  pthread_t thread{};
  pthread_create(&thread, nullptr, leave, nullptr);
  pthread_join(thread, nullptr);
  pthread_create(&thread, nullptr, linger, nullptr);
  pthread_cancel(thread);
  pthread_join(thread, nullptr);
  const Witness witness{"unwound by the main thread's pthread_exit"};
  pthread_exit(nullptr);
}
