// The stacks whose ids the shim holds outside the record, and which a collection must spare.
#include "kernels/graphs.h"
#include "kernels/held_launches.h"
#include "reserve/captures.h"
#include "reserve/tensors.h"
#include "stacks/collector.h"

namespace cuguard::stacks {

void for_each_held_stack(KeepStack keep) {
  static PER_PROCESS KeepStack keeping = nullptr;
  keeping = keep;
  reserve::for_each_capture_stack(keep);
  kernels::for_each_held_launch([](const format::Launch& launch) {
    keeping(launch.python_stack);
    keeping(launch.backward_stack);
  });
  kernels::for_each_captured_stack(keep);
  reserve::for_each_tensor_stack(keep);
}

}  // namespace cuguard::stacks
