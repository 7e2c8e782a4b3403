#include "render/calls.h"

#include <fmt/core.h>
#include <unistd.h>

#include "cli/commands.h"
#include "cli/input.h"
#include "render/report.h"

namespace cuguard::cli {
namespace {

struct CallsArguments {
  Input input;
  tool::CallFilter filter;
  int last = static_cast<int>(tool::kMostCalls);
  bool brief = false;
  bool full_stacks = false;
};

int list_calls(CallsArguments& arguments) {
  if (arguments.last <= 0) throw std::runtime_error("--last needs a number above 0");
  arguments.filter.last = static_cast<size_t>(arguments.last);
  const tool::StackDetail detail = arguments.full_stacks ? tool::StackDetail::Full
                                   : arguments.brief     ? tool::StackDetail::Site
                                                         : tool::StackDetail::Folded;
  const Input& input = arguments.input;
  tool::Dumps dumps = input.read_and_warn();
  const std::vector<tool::Run> runs = tool::group_runs(dumps.processes);
  const tool::Run& run = pick_run(runs, input.run);
  tool::Symbols symbols(input.libraries);
  size_t count = 0;
  write_output("-", [&](std::ostream& out) {
    each_record(input.select(run), [&](tool::Record& record) {
      count += write_calls(out, record, arguments.filter, detail, symbols,
                           tool::Style::of(STDOUT_FILENO));
    });
  });
  if (count == 0) fmt::print(stderr, "cuguard: no recorded call matches\n");
  return 0;
}

}  // namespace

Command calls_command() {
  const auto arguments = std::make_shared<CallsArguments>();
  return {
      .name = "calls",
      .summary = "List the recorded calls and launches, with free memory and backtraces",
      .example =
          "cuguard calls --rank 3 --function cufft --last 20 cuguard-dumps\ncuguard calls --failed",
      .options = {arguments->input.paths_option(),
                  arguments->input.ranks_option(),
                  {"--function",
                   "Only functions and kernels with this in their name. Can be repeated",
                   &arguments->filter.functions, "TEXT"},
                  {"--failed", "Only calls that failed, were denied memory or did not return",
                   &arguments->filter.failed},
                  {"--no-launches", "Leave out the launches of kernels and graphs",
                   &arguments->filter.without_launches},
                  {"--last", "Only the last N calls of each process. By default all",
                   &arguments->last, "N"},
                  {"--brief", "One line for each call, without its stack", &arguments->brief},
                  {"--full-stacks", "Show every frame", &arguments->full_stacks},
                  arguments->input.run_option("the newest"),
                  arguments->input.libraries_option()},
      .run = [arguments] { return list_calls(*arguments); }};
}

}  // namespace cuguard::cli
