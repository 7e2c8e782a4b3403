// Built twice. The two libraries have their return address at the same place, in frames of two
// sizes.
#include <array>

#ifndef FRAME_SIZE
#define FRAME_SIZE 256
#endif

extern "C" void relay(void (*next)()) {
  std::array<char, FRAME_SIZE> locals;
  next();
  asm volatile("" : : "r"(locals.data()) : "memory");
}
