#include "render/table.h"

#include <fmt/core.h>

#include <algorithm>

#include "model/waits.h"
#include "reader/parallel.h"
#include "render/describe.h"
#include "render/report.h"
#include "render/stacks.h"
#include "render/wording/stalls.h"

namespace cuguard::tool {
namespace {

using format::Communicator;

struct Row {
  Lines cells;
  Tone tone = Tone::Plain;
};

bool is_unfinished(const Communicator& each) {
  return each.untracked == 0 && each.operations > each.finished_operations;
}

/// The communicator with the oldest unfinished operation, else the one used last.
const Communicator* busiest(const Process& process) {
  const auto order = [](const Communicator& each) {
    return std::pair(is_unfinished(each),
                     is_unfinished(each) ? ~each.last_call.time : each.last_call.time);
  };
  const auto& all = process.communicators;
  return all.empty() ? nullptr : &*std::ranges::max_element(all, {}, order);
}

std::string current_call(Record& record) {
  const Process& process = record.process();
  const std::vector<Call> calls = record.last_of_threads();
  if (calls.empty()) return "-";
  const auto open = std::ranges::find(calls, format::CallState::Entered, &Call::state);
  const bool inside = open != calls.end();
  const Call& call = inside ? *open : calls.back();
  const std::string site = python_site(record.stack(0, call.python_stack).python, 1);
  const std::string age = duration_text(process.last_alive - seconds(call.time));
  return fmt::format("{} {}{}{}", inside ? "in" : "after", process.function(call.function).name,
                     process.last_alive - seconds(call.time) < 1 ? "" : " for " + age,
                     site.empty() ? "" : " at " + site);
}

Row row_of(Record& record) {
  const Process& process = record.process();
  Row row{
      {process.rank ? std::to_string(*process.rank) + (process.is_helper ? "+" : "") : "-",
       shorten(process.host, 24), std::to_string(process.header.pid),
       process.state == State::Running && !process.is_stopped ? "running" : ending_text(process),
       "-", "-", "-"},
      process.died() ? Tone::Bad : Tone::Plain};
  if (!process.devices.empty()) {
    const Device& device = *std::ranges::min_element(
        process.devices, {}, [](const Device& each) { return each.entry.free_bytes; });
    row.cells[4] = fmt::format("{} on cuda:{}", size_text(device.entry.free_bytes), device.ordinal);
    row.cells[5] = size_text(device.entry.least_free_bytes);
  }
  if (const Communicator* communicator = busiest(process)) {
    const double waited = process.last_alive - seconds(std::max(communicator->last_call.time,
                                                                communicator->progress_time));
    row.cells[6] = operation_text(process, communicator->last_call);
    if (is_unfinished(*communicator) && waited >= 1)
      row.cells[6] += ", unfinished for " + duration_text(waited);
    if (is_unfinished(*communicator) && waited >= hang_limit(process) && !process.died())
      row.tone = Tone::Notice;
  }
  row.cells.push_back(current_call(record));
  return row;
}

}  // namespace

std::string ranks_table(const Run& run, Processes processes, size_t most_rows, const Style& style) {
  const size_t hidden = less(processes.size(), most_rows);
  if (hidden > 0) {
    std::ranges::stable_sort(processes, {}, [](const Process* each) {
      uint64_t operations = 0;
      for (const Communicator& communicator : each->communicators)
        operations += communicator.operations;
      return std::tuple(each->is_helper, !each->died(), operations);
    });
    processes.resize(most_rows);
  }
  std::vector<Row> rows = {
      {{"RANK", "HOST", "PID", "STATE", "FREE", "LEAST FREE", "LAST COLLECTIVE", "CURRENT CALL"},
       Tone::Strong}};
  rows.resize(1 + processes.size());
  for_each_index(processes.size(), [&](size_t index) {
    Record record(*processes[index]);
    record.prefetch_calls();
    rows[1 + index] = row_of(record);
  });
  std::vector<size_t> widths(rows[0].cells.size());
  for (const Row& row : rows) {
    for (size_t column = 0; column + 1 < widths.size(); ++column)
      widths[column] = std::max(widths[column], row.cells[column].size() + 2);
  }
  std::string text =
      style.paint(Tone::Plain, fmt::format("{}, {} {}", capitalized(run_text(run)),
                                           run.running ? "running for" : "ended after",
                                           duration_text(run.end_unix - run.launch_unix()))) +
      "\n";
  for (const Row& row : rows) {
    std::string line;
    for (size_t column = 0; column < widths.size(); ++column) {
      line += row.cells[column] + std::string(less(widths[column], row.cells[column].size()), ' ');
    }
    text += style.paint(row.tone, style.width != 0 ? shorten(line, style.width - 4) : line) + "\n";
  }
  if (hidden > 0)
    text +=
        fmt::format("... and {} that are further ahead; --rank picks others\n", count_text(hidden));
  for (const std::string& line : straggler_lines(find_stragglers(run)))
    text += style.paragraph("Straggler: ", line);
  if (!run.missing_ranks.empty())
    text += fmt::format("No dump from {}.\n", ranks_text(run.missing_ranks));
  return text;
}

}  // namespace cuguard::tool
