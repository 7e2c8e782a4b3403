// The kernel that faults in a graph is among the suspects, however it came into the graph.
#include "process/harness/kernel_faults.h"

namespace {

constexpr const char* kGraphs = R"(
stream, module, wild = gpu.create("cudaStreamCreate"), c_void_p(), c_void_p()
call("cuModuleLoadData", byref(module), byref(c_size_t(0)))
call("cuModuleGetFunction", byref(wild), module, b"wild")
def capture(*names):
    graph = c_void_p()
    call("cudaStreamBeginCapture", stream, 0)
    for name in names:
        if name == "wild": will_fault()
        gpu.launch(name, stream)  # captured
    call("cudaStreamEndCapture", stream, byref(graph))
    return graph
def instantiate(graph):
    executable = c_void_p()
    call("cudaGraphInstantiate", byref(executable), graph, c_size_t(0))  # instantiated
    return executable
def words(*values): return (c_void_p * 32)(*values)
def faulting(*values):
    will_fault()
    return words(*values)
def replay(executable): call("cudaGraphLaunch", executable, stream), synchronize()
graph = capture("tame", "tame")
)";

Command with_graph(Job& job, const std::string& source) {
  return with_model(job, kGraphs + source);
}

}  // namespace

TEST_CASE("a fault in a graph leads to its capture, and no mark enters the graph") {
  Job job;
  job.set("CUGUARD_KERNELS", "exact");
  const Outcome outcome = job.run(with_model(job, R"(
stream, graph, executable = gpu.create("cudaStreamCreate"), c_void_p(), c_void_p()
gpu.launch("first", stream)
call("cudaStreamBeginCapture", stream, 0)
writes = function("sim_stream_writes")()
later_layers(40, stream), will_fault()
gpu.launch("wild", stream)  # captured
time.sleep(0.4)
print("writes", function("sim_stream_writes")() - writes)
call("cudaStreamEndCapture", stream, byref(graph))
call("cudaGraphInstantiate", byref(executable), graph, c_size_t(0)), call("cuGraphDestroy", graph)
call("cudaGraphLaunch", executable, stream)  # replayed
synchronize()
)"));
  CHECK(outcome.number("writes") == 0);
  CHECK(suspects(job.dump()) == std::set<std::string>{"later_0", "later_1", "later_2", "wild"});
  for (const char* line : {"# captured", "# replayed"})
    CHECK_CONTAINS(verdict_of(job.report()), job.line_of(line));
}

TEST_CASE("the kernels of a graph that was built by hand are suspects too") {
  Job job;
  job.run(with_graph(job, R"(
inner, outer = c_void_p(), c_void_p()
call("cuGraphCreate", byref(inner), 0), call("cuGraphCreate", byref(outer), 0)
call("cuGraphAddKernelNode_v2", words(), inner, None, None, faulting(wild))
call("cuGraphAddChildGraphNode", words(), outer, None, None, inner)
call("cudaGraphLaunch", instantiate(outer), None), synchronize()
)"));
  CHECK(suspects(job.dump()) == std::set<std::string>{"wild"});
}

TEST_CASE("a kernel that is added to a captured graph is a suspect too") {
  const std::string addition =
      GENERATE("call('cuGraphAddKernelNode_v2', words(), graph, None, None, faulting(wild))",
               "call('cuGraphAddChildGraphNode', words(), graph, None, None, capture('wild'))");
  INFO(addition);
  Job job;
  job.run(with_graph(job, addition + "\nreplay(instantiate(graph))"));
  CHECK(suspects(job.dump()) == std::set<std::string>{"tame", "wild"});
  CHECK_CONTAINS(verdict_of(job.report()), job.line_of("# instantiated"));
}

TEST_CASE("a captured kernel counts once, however often its graph is instantiated") {
  Job job;
  job.run(with_graph(job, R"(
graph = capture("tame", "tame", "wild")
replay([instantiate(graph) for _ in range(3)][-1])
)"));
  std::multiset<std::pair<std::string, uint32_t>> counts;
  for (const auto& note : job.dump().notes<SuspectNote>(NoteKind::Suspect)) {
    if ((note.launch.flags & kReplay) == 0) counts.emplace(note.texts.at(0), note.count);
  }
  CHECK(counts == decltype(counts){{"tame", 2}, {"wild", 1}});
  CHECK_LACKS(verdict_of(job.report()), job.line_of("# instantiated"));
}

TEST_CASE("a kernel that is put into an instantiated graph is a suspect too") {
  const std::string change =
      GENERATE("'cuGraphExecKernelNodeSetParams', executable, None, faulting(wild)",
               "'cuGraphExecKernelNodeSetParams_v2', executable, None, faulting(wild)",
               "'cuGraphExecKernelNodeSetParams_v2', executable, None, faulting(*[0] * 7, wild)",
               "'cuGraphExecNodeSetParams', executable, None, faulting(0, 0, wild)",
               "'cuGraphExecNodeSetParams', executable, None, faulting(4, 0, capture('wild'))",
               "'cuGraphExecChildGraphNodeSetParams', executable, None, capture('wild')");
  INFO(change);
  Job job;
  job.run(with_graph(job, "executable = instantiate(graph)\nreplay(executable)\ncall(" + change +
                              ")  # changed\nreplay(executable)"));
  CHECK(suspects(job.dump()) == std::set<std::string>{"tame", "wild"});
  CHECK_CONTAINS(verdict_of(job.report()), job.line_of("# changed"));
}

TEST_CASE("an updated graph has the kernels of its update") {
  const std::string update = GENERATE("cuGraphExecUpdate", "cuGraphExecUpdate_v2");
  Job job;
  job.set("UPDATE", update).run(with_graph(job, R"(
import os
executable = instantiate(graph)
replay(executable)
call(os.environ["UPDATE"], executable, capture("other", "wild"), words(), words())
replay(executable)
)"));
  CHECK(suspects(job.dump()) == std::set<std::string>{"other", "wild"});
}

TEST_CASE("a change that the driver refuses adds no suspect") {
  Job job;
  const Outcome outcome = job.run(with_graph(job, R"(
executable = instantiate(capture("wild"))
print("status", function("cuGraphExecKernelNodeSetParams_v2")(executable, None, None))
replay(executable)
)"));
  CHECK(outcome.number("status") == 1);
  CHECK(suspects(job.dump()) == std::set<std::string>{"wild"});
}

TEST_CASE("the suspects of a captured graph with a conditional node are not called certain") {
  Job job;
  job.run(with_graph(job, R"(
call("sim_add_conditional_node", graph, capture("wild"))
replay(instantiate(graph))
)"));
  CHECK_CONTAINS(job.report().text, "may lack the guilty launch");
}

TEST_CASE("a graph for which the table has no room is blamed as a whole") {
  Job job;
  job.run(with_graph(job, R"(
for _ in range(17_000): capture("tame")
replay(instantiate(capture("wild")))
)"));
  const Report report = job.report();
  CHECK(report.cause == "device-fault");
  CHECK_CONTAINS(report.text, "a graph whose kernels are not known");
  CHECK_CONTAINS(report.json, "\"kernels_complete\": false");
  CHECK_LACKS(verdict_of(report), "tame");
}
