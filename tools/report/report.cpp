#include "report/report.h"

#include <fmt/core.h>

#include "report/details.h"

namespace cuguard::tool {

void require_processes(const Dumps& dumps) {
  if (!dumps.processes.empty()) return;
  if (!dumps.problems.empty()) throw std::runtime_error(join(dumps.problems, "\ncuguard: ", 8));
  throw std::runtime_error(
      "no dumps (*.cuguard) are there. A process leaves one at its first CUDA call: check "
      "CUGUARD_DIR, "
      "or run `cuguard doctor`");
}

size_t run_index(const std::vector<Run>& runs, int number) {
  if (number < 0 || static_cast<size_t>(number) > runs.size()) {
    throw std::runtime_error(
        fmt::format("there is no run {}: the dumps hold {}", number, counted(runs.size(), "run")));
  }
  return (number == 0 ? runs.size() : static_cast<size_t>(number)) - 1;
}

std::string run_text(const Run& run) {
  Lines parts;
  if (!run.job_id.empty()) parts.push_back("job " + shorten(run.job_id, 40));
  if (run.restart_count > 0) parts.push_back(fmt::format("restart {}", run.restart_count));
  parts.push_back(counted(run.processes.size(), "process"));
  return join(parts, ", ");
}

Report::Report(Dumps found, ReportOptions chosen)
    : options(std::move(chosen)), dumps(std::move(found)), symbols(options.library_folders) {
  require_processes(dumps);
  runs = group_runs(dumps.processes);
  choose_run();
  add_recurrence();
  consequences = consequences_of(judgement);
  findings = findings_of(judgement, symbols);
  ledgers = ledgers_of(judgement);
  details = details_of(judgement, ledgers, symbols, options.full_stacks);
  gaps = gaps_of(judgement);
  for (const std::string& problem : dumps.problems) gaps.push_back(problem + ".");
  Lines missing;
  for (const std::string& path : symbols.missing()) missing.emplace_back(base_name(path));
  if (!missing.empty()) {
    gaps.push_back(fmt::format(
        "No file with the recorded build id is here for {}, so frames there are offsets: "
        "name the job's libraries with --libraries DIR.",
        join(missing, ", ", 3)));
  }
}

void Report::choose_run() {
  const size_t asked = run_index(runs, options.run);
  bool failed = false;
  for (size_t index = 0; index < runs.size(); ++index) {
    Judgement next = judge_run(runs[index], symbols);
    verdicts.push_back(next.verdict);
    const bool wanted =
        options.run != 0 ? index == asked : is_failure(next.verdict.cause) || !failed;
    failed = failed || is_failure(next.verdict.cause);
    if (!wanted) continue;
    explained = index;
    judgement = std::move(next);
  }
}

void Report::add_recurrence() {
  if (runs.size() == 1) return;
  Finding& verdict = judgement.verdict;
  size_t alike = 0;
  for (const Finding& each : verdicts)
    alike += each.cause == verdict.cause && each.site == verdict.site ? 1 : 0;
  std::string line = fmt::format("This is run {} of {} here", explained + 1, runs.size());
  if (explained + 1 < runs.size())
    line += fmt::format("; the newest is {}", cause_id(verdicts.back().cause));
  line += ".";
  if (alike > 1 && is_failure(verdict.cause)) {
    line += fmt::format(" The same cause recurs in {} of them{}.", alike,
                        verdict.site.empty() ? "" : ", at the same line");
  }
  verdict.add(line);
}

std::string Report::headline() const {
  const Finding& verdict = judgement.verdict;
  return verdict.process != nullptr ? full_name(*verdict.process) + ": " + verdict.summary
                                    : verdict.summary;
}

}  // namespace cuguard::tool
