// Streams as queues of work, and the rules that an open capture puts on other calls.
#pragma once

#include "sim/driver/context.h"

#include <vector>

struct CUgraphNode_st {
  CUfunction function;
  CUgraph child;  ///< With neither, it is a conditional node.
};

struct CUgraph_st {
  std::vector<sim::Work> works;
  std::vector<CUgraphNode> nodes;
};

struct CUgraphExec_st : CUgraph_st {};

namespace sim {

/// Checks the context, then waits until its streams are empty.
CUresult wait_for_context();
/// For the calls that an open capture forbids: they fail, and they ruin the capture.
CUresult check_no_capture();
bool is_capturing(CUstream stream);
/// Waits while the stream's queue is full, and under CUDA_LAUNCH_BLOCKING until the kernel has run.
CUresult launch(CUstream stream, const Work& work);
/// Gives the kernel a node, if the stream is being captured.
void capture_node(CUstream stream, CUfunction function);
/// What sim_next_kernel has left for the calling thread, or nothing.
Work take_next_kernel();
CUcontext context_of(CUstream stream);
/// Pools give back what lies above their threshold whenever the host synchronises.
void release_idle_pools(int device);

}  // namespace sim
