#include "analysis/activity.h"

#include <fmt/core.h>

#include "analysis/describe.h"

namespace cuguard::tool {

std::string Whereabouts::sentence() const {
  const std::string place = site.empty() ? "." : " at " + site;
  const std::string_view verb = running ? "is" : "was";
  if (in_call) return fmt::format("It {} in {}{}", verb, call, place);
  if (!call.empty()) return fmt::format("Its last recorded call was {}{}", call, place);
  return site.empty() ? "" : fmt::format("It {}{}", verb, place);
}

std::vector<ThreadStack> last_stacks(Record& record) {
  const Process& process = record.process();
  // A handler can run on after SIGTERM, and what it does is not what the process was at.
  double since = 0;
  for (const format::Communicator& each : process.communicators)
    since = std::max(since, seconds(each.last_call.time));
  for (const Signal& signal : process.signals) since = std::min(since, signal.time - 1);
  return record.thread_stacks([&](const format::StackNote& note, double time) {
    return note.reason != format::StackReason::Failure && time >= since;
  });
}

std::string waiting_site(Record& record, const Call& call, double until) {
  std::string site = python_site(record.stack(0, call.python_stack).python, 1);
  if (!site.empty()) return site;
  const auto stacks = record.thread_stacks([&](const format::StackNote& note, double time) {
    return note.reason != format::StackReason::Failure && time >= seconds(call.time) &&
           time <= until;
  });
  const ThreadStack* leader = leading_thread(stacks, record.process());
  if (leader == nullptr || leader->stack.python.empty()) return {};
  return python_site(leader->stack.python, 1) + " (where Python stood)";
}

Whereabouts whereabouts(Record& record, Symbols& symbols) {
  const Process& process = record.process();
  Whereabouts where{.running = process.state == State::Running};
  const std::vector<ThreadStack> stacks = last_stacks(record);
  const ThreadStack* leader = leading_thread(stacks, process);
  const bool at_the_end = leader != nullptr && leader->note.reason != format::StackReason::Quiet &&
                          leader->note.reason != format::StackReason::Wait;
  const std::vector<Call> last = at_the_end ? std::vector<Call>() : record.last_calls(1);
  if (leader != nullptr && (last.empty() || seconds(last[0].time) <= leader->time)) {
    where.site = site_text(leader->stack, symbols);
    if (const PythonFrame* frame = telling_frame(leader->stack.python))
      where.function = frame->function;
    if (!where.site.empty()) return where;
  }
  if (last.empty()) return where;
  where.site = site_text(record.stack(last[0]), symbols);
  where.call = operation_text(process, last[0]);
  where.in_call = last[0].state == format::CallState::Entered;
  return where;
}

}  // namespace cuguard::tool
