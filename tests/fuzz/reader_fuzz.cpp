// Any bytes give a report, or a DumpError. They are read as two ranks of one job, so that the
// analysis across ranks meets them too.
#include <cstdlib>
#include <numeric>
#include <sstream>

#include "render/calls.h"
#include "render/html.h"
#include "render/json.h"
#include "render/table.h"
#include "render/text.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace cuguard::tool;
  Dumps dumps;
  try {
    dumps.processes.push_back(
        read_process({"fuzz", std::make_shared<const std::string>(data, data + size)}));
  } catch (const DumpError&) {
    return 0;
  }
  Process peer = dumps.processes[0];
  peer.header.pid ^= 1U;
  if (peer.rank) peer.rank = *peer.rank ^ 1;
  if (peer.state == State::Vanished) peer.state = State::Running;
  for (cuguard::format::Communicator& each : peer.communicators) {
    each.rank ^= 1;
    each.collectives -= static_cast<uint32_t>(size % 2);
  }
  dumps.processes.push_back(std::move(peer));
  // The paths in a dump lead to files outside the input.
  for (Process& process : dumps.processes) {
    for (Module& module : process.modules) module.path = "/dev/null/" + module.path;
  }
  const Report report(std::move(dumps), {});
  std::ostringstream out;
  out << report_text(report, {.width = 60});
  // The other outputs cost many times more, so each input gets one at most.
  const Process& first = *report.run().processes[0];
  switch (std::accumulate(data, data + size, 0U) % 32) {
    case 0:
      out << report_json(report);
      break;
    case 1:
      out << report_html(report);
      break;
    case 2:
      out << ranks_table(report.run(), report.run().processes, 1, {});
      break;
    case 3:
      each_record({&first}, [&](Record& record) {
        write_calls(out, record, {}, StackDetail::Folded, report.symbols, {});
      });
      break;
    case 4:
      write_trace(out, report.run(), {&first}, report.symbols);
      break;
    default:
      break;
  }
  if (out.str().find_first_of("\x1b\a\r") != std::string::npos) std::abort();
  return 0;
}
