#include "render/calls.h"

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "knowledge/signs.h"
#include "render/describe.h"
#include "render/launches.h"
#include "render/text.h"
#include "runs/runs.h"

namespace cuguard::tool {
namespace {

bool went_wrong(const Call& call) {
  return call.state == format::CallState::Entered ||
         (call.flags & (format::kFailed | format::kDenied | format::kRefused)) != 0;
}

bool is_named(const std::string& name, const CallFilter& filter) {
  return filter.functions.empty() ||
         std::ranges::any_of(filter.functions,
                             [&](const std::string& part) { return names(name, part); });
}

/// The calls in the record, and the failures that only their notes still tell of.
std::vector<Call> chosen_calls(Record& record, const CallFilter& filter) {
  const Process& process = record.process();
  std::set<uint16_t> functions;
  for (const Function& function : process.functions) {
    if (is_named(function.name, filter)) functions.insert(function.note.id);
  }
  const auto named = [&](const Call& call) {
    return filter.functions.empty() || functions.contains(call.function);
  };
  std::vector<Call> calls = record.last_calls(filter.last, [&](const Call& call) {
    return named(call) && (!filter.failed || went_wrong(call));
  });
  std::set<std::pair<uint64_t, uint32_t>> present;
  for (const Call& call : calls) {
    if (call.status != 0 || went_wrong(call)) present.emplace(call.time, call.thread);
  }
  for (const Failure& failure : process.failures) {
    Call call = failure.note.call;
    if (!named(call) || !present.emplace(call.time, call.thread).second) continue;
    call.state = format::CallState::Returned;
    call.flags |= format::kFailed;
    calls.push_back(call);
  }
  return calls;
}

std::string line_start(double time, uint32_t thread, int device, const Style& style) {
  return style.paint(Tone::Faint,
                     fmt::format("{:12.6f} s  thread {}  {}", time, thread,
                                 device >= 0 ? fmt::format("cuda:{}", device) : "no GPU"));
}

std::string call_line(const Process& process, const Call& call, const Style& style) {
  const std::string free = call.free_bytes == kUnknownBytes ? "?" : size_text(call.free_bytes);
  std::string outcome = outcome_text(process, call);
  const std::string inner = inner_failure_text(process, call);
  if (!inner.empty()) outcome += " (" + inner + ")";
  return line_start(age_of(process) + seconds(call.time), call.thread, call.device, style) +
         style.paint(Tone::Plain,
                     fmt::format("  free {:>9}  {}{} -> ", free, call_text(process, call, false),
                                 call.sequence != 0 ? fmt::format(" #{}", call.sequence) : "")) +
         style.paint(went_wrong(call) ? Tone::Bad : Tone::Plain, outcome) +
         (call.duration != 0 ? " in " + duration_text(seconds(call.duration)) : "");
}

}  // namespace

size_t write_calls(std::ostream& out, Record& record, const CallFilter& filter, StackDetail detail,
                   Symbols& symbols, const Style& style) {
  const Process& process = record.process();
  const std::vector<Call> calls = chosen_calls(record, filter);
  LaunchList ring(record, filter.failed || filter.without_launches ? 0 : SIZE_MAX);
  struct Entry {
    uint64_t time;
    const Call* call;
    const format::Launch* launch;
  };
  std::vector<Entry> entries;
  entries.reserve(calls.size() + ring.launches.size());
  for (const Call& call : calls) entries.push_back({call.time, &call, nullptr});
  for (const format::Launch& launch : ring.launches) {
    if (is_named("launch " + ring.name(launch), filter))
      entries.push_back({launch.time, nullptr, &launch});
  }
  std::ranges::stable_sort(entries, {}, &Entry::time);
  entries.erase(entries.begin(), entries.begin() + less(entries.size(), filter.last));
  if (entries.empty()) return 0;
  out << style.paint(Tone::Strong,
                     fmt::format("{}, started {}, {}: {}", full_name(process),
                                 date_text(process, -age_of(process)), ending_text(process),
                                 process.fact(format::fact::kCommand)))
      << '\n';
  std::map<std::pair<uint32_t, uint32_t>, std::string> places;
  for (const auto& [time, call, launch] : entries) {
    const auto ids = call != nullptr
                         ? std::pair(call->native_stack, call->python_stack)
                         : std::pair(0U, launch->python_stack != 0 ? launch->python_stack
                                                                   : launch->backward_stack);
    const auto [place, added] = places.try_emplace(ids);
    std::string lines;
    if (added) {
      const Stack stack = record.stack(ids.first, ids.second);
      const std::string site = call != nullptr ? site_text(stack, symbols, 1) : ring.site(*launch);
      if (!site.empty()) place->second = " at " + site;
      if (detail != StackDetail::Site)
        lines =
            stack_text(stack_lines(stack, symbols, detail == StackDetail::Folded), "      ", style);
      if (!lines.empty()) place->second += fmt::format(" [stack {}]", places.size());
    }
    out << (call != nullptr ? call_line(process, *call, style)
                            : line_start(age_of(process) + seconds(time), launch->thread,
                                         process.device_of(*launch), style) +
                                  style.paint(Tone::Plain, "  " + ring.text(*launch)))
        << style.paint(Tone::Plain, place->second) << '\n'
        << lines;
  }
  return entries.size();
}

}  // namespace cuguard::tool
