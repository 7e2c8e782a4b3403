// Graphs that are built and changed by hand, as XLA does.
#include "sim/driver/streams.h"

using namespace sim;

namespace {

/// A changed node only adds its work.
CUresult add_work(CUgraph_st& graph, CUgraph child = nullptr) {
  if (const Work work = take_next_kernel()) graph.works.push_back(work);
  if (child != nullptr)
    graph.works.insert(graph.works.end(), child->works.begin(), child->works.end());
  return CUDA_SUCCESS;
}

}  // namespace

CUresult cuGraphCreate(CUgraph* graph, unsigned /*flags*/) {
  *graph = new CUgraph_st;
  return CUDA_SUCCESS;
}

CUresult cuGraphDestroy(CUgraph /*graph*/) { return CUDA_SUCCESS; }

CUresult cuGraphAddKernelNode_v2(CUgraphNode* node, CUgraph graph, const CUgraphNode* /*after*/,
                                 size_t /*count*/, const CUDA_KERNEL_NODE_PARAMS_v2* parameters) {
  *node = graph->nodes.emplace_back(new CUgraphNode_st{parameters->func});
  return add_work(*graph);
}

CUresult cuGraphAddChildGraphNode(CUgraphNode* node, CUgraph graph, const CUgraphNode* /*after*/,
                                  size_t /*count*/, CUgraph child) {
  *node = graph->nodes.emplace_back(new CUgraphNode_st{nullptr, child});
  return add_work(*graph, child);
}

CUresult sim_add_conditional_node(CUgraph graph, CUgraph body) {
  graph->nodes.push_back(new CUgraphNode_st{});
  return add_work(*graph, body);
}

CUresult cuGraphExecKernelNodeSetParams_v2(CUgraphExec executable, CUgraphNode /*node*/,
                                           const CUDA_KERNEL_NODE_PARAMS_v2* parameters) {
  return parameters != nullptr ? add_work(*executable) : CUDA_ERROR_INVALID_VALUE;
}

#undef cuGraphExecKernelNodeSetParams
SIM_EXPORT CUresult cuGraphExecKernelNodeSetParams(CUgraphExec executable, CUgraphNode /*node*/,
                                                   const CUDA_KERNEL_NODE_PARAMS_v1* /*given*/) {
  return add_work(*executable);
}

CUresult cuGraphExecChildGraphNodeSetParams(CUgraphExec executable, CUgraphNode /*node*/,
                                            CUgraph child) {
  return add_work(*executable, child);
}

CUresult cuGraphExecUpdate_v2(CUgraphExec executable, CUgraph graph,
                              CUgraphExecUpdateResultInfo* /*result*/) {
  *executable = {*graph};
  return CUDA_SUCCESS;
}

#undef cuGraphExecUpdate
SIM_EXPORT CUresult cuGraphExecUpdate(CUgraphExec executable, CUgraph graph, CUgraphNode* /*wrong*/,
                                      CUgraphExecUpdateResult* /*result*/) {
  return cuGraphExecUpdate_v2(executable, graph, nullptr);
}

#if CUDA_VERSION < 12020
struct CUgraphNodeParams;
#endif
SIM_EXPORT CUresult cuGraphExecNodeSetParams(CUgraphExec executable, CUgraphNode /*node*/,
                                             CUgraphNodeParams* /*parameters*/) {
  return add_work(*executable);
}

CUresult cuGraphGetNodes(CUgraph graph, CUgraphNode* nodes, size_t* count) {
  if (nodes != nullptr) std::copy(graph->nodes.begin(), graph->nodes.end(), nodes);
  *count = graph->nodes.size();
  return CUDA_SUCCESS;
}

CUresult cuGraphNodeGetType(CUgraphNode node, CUgraphNodeType* type) {
  *type = node->child != nullptr ? CU_GRAPH_NODE_TYPE_GRAPH : CU_GRAPH_NODE_TYPE_KERNEL;
  constexpr auto kConditional = static_cast<CUgraphNodeType>(13);
  if (node->child == nullptr && node->function == nullptr) *type = kConditional;
  return CUDA_SUCCESS;
}

CUresult cuGraphKernelNodeGetParams_v2(CUgraphNode node, CUDA_KERNEL_NODE_PARAMS_v2* parameters) {
  parameters->func = node->function;
  return CUDA_SUCCESS;
}

CUresult cuGraphChildGraphNodeGetGraph(CUgraphNode node, CUgraph* graph) {
  *graph = node->child;
  return CUDA_SUCCESS;
}
