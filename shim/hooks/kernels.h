// The last kernels launched, which are the suspects when the device faults. They stay in the
// process's own memory until then.
#pragma once

#include "base/word_map.h"
#include "record/calls.h"

namespace cuguard::hooks {

struct Launch {
  uint32_t name;
  uint32_t python_stack;
  uint32_t thread;
};

struct Launches {
  WordMap<14> names;  ///< By the kernel's handle.
  bool is_full;
  uint32_t count;
  std::array<Launch, 8> last;
};

inline PER_PROCESS Launches launches{};

/// 0 for a kernel that has not been launched before.
inline uint32_t known_kernel(Word kernel) {
  return static_cast<uint32_t>(launches.names.find(kernel));
}

/// Asks for the name now, since the driver answers nothing once the device has faulted.
uint32_t learn_kernel(Word kernel);

/// Two threads that launch at the same moment may leave one entry. That is the price of no lock.
inline void note_launch(uint32_t name) {
  const uint32_t count = load(launches.count);
  store(launches.count, count + 1);
  Launch& launch = launches.last[count % launches.last.size()];
  store(launch.name, name);
  store(launch.python_stack, record::writer.last_python_stack);
  store(launch.thread, record::writer.thread);
}

/// A module is going, and other kernels may get its handles.
void forget_kernels();

void write_last_kernels(uint32_t incident);

}  // namespace cuguard::hooks
