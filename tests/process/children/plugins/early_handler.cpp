// Installs a handler for SIGSEGV while it loads, as an MPI library does.
#include <unistd.h>

#include <csignal>

namespace {

void reset_and_raise(int number) {
  constexpr char kLine[] = "handler ran\n";
  [[maybe_unused]] const ssize_t written = write(STDOUT_FILENO, kLine, sizeof kLine - 1);
  signal(number, SIG_DFL);
  raise(number);
}

__attribute__((constructor)) void install() { signal(SIGSEGV, reset_and_raise); }

}  // namespace
