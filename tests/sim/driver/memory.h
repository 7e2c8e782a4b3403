// Device addresses. They stand for memory, and nothing lies behind them.
#pragma once

#include "sim/driver/context.h"

namespace sim {

struct Allocation {
  int device;
  uint64_t bytes;  ///< What it takes from the card or from its pool.
  CUmemoryPool pool = nullptr;
};

CUdeviceptr remember(const Allocation& allocation);
/// Gives the memory back to its card or pool.
CUresult forget(CUdeviceptr address);
void return_to_pool(const Allocation& allocation);

}  // namespace sim
