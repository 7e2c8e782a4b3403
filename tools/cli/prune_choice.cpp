#include "cli/prune_choice.h"

#include <algorithm>
#include <csignal>

#include "causes/action.h"
#include "reader/liveness.h"
#include "reader/parallel.h"

namespace cuguard::cli {
namespace {

using tool::Process;

/// Launchers send SIGKILL within this many seconds of a SIGTERM, or of a rank's death.
constexpr double kLongestGrace = 120;

/// The order in which ended runs go.
enum class Worth : uint8_t { Healthy, Interrupted, RepeatedLater, Failure };

struct EndedRun {
  PrunedRun* pruned;
  Worth worth = Worth::Failure;
  std::string failure;  ///< Equal for one cause at one line.
};

/// Whether a silent process may wake again. A suspension stops the whole job and tells nobody.
bool may_be_suspended(const tool::Run& run) {
  double last_death = -tool::kNever;
  for (const Process* each : run.processes) {
    if (each->died() && each->rank && !each->is_helper && !tool::is_only_silent(*each))
      last_death = std::max(last_death, each->shared_time(each->last_alive));
  }
  return std::ranges::any_of(run.processes, [&](const Process* each) {
    const double since = each->last_alive - kLongestGrace;
    const auto told_to_end = [&](const tool::Signal& signal) {
      return signal.note.signal == SIGTERM && signal.time > since;
    };
    return tool::is_only_silent(*each) && last_death < each->shared_time(since) &&
           std::ranges::none_of(each->signals, told_to_end);
  });
}

tool::Dumps read_in_full(const tool::Run& run) {
  tool::Dumps dumps{.processes = std::vector<Process>(run.processes.size())};
  tool::for_each_index(run.processes.size(), [&](size_t index) {
    const Process& outline = *run.processes[index];
    Process& process = dumps.processes[index];
    try {
      process = tool::read_process(outline.source);
    } catch (const tool::DumpError&) {
      process = outline;
      process.parent = nullptr;
    }
    process.state = outline.state;
    process.is_stopped = outline.is_stopped;
  });
  return dumps;
}

EndedRun weigh(PrunedRun& pruned, tool::Symbols& symbols) {
  tool::Dumps dumps = read_in_full(*pruned.run);
  EndedRun ended{&pruned, Worth::Healthy};
  // It is one run, unless its neighbours in the folder were what held it together.
  for (const tool::Run& run : tool::group_runs(dumps.processes)) {
    const tool::Judgement judgement = tool::judge_run(run, dumps, symbols);
    const tool::Conclusion& verdict = judgement.verdict;
    // Without a detail it was SIGKILL, or a signal that nobody owns up to.
    const bool interrupted =
        verdict.cause == tool::Killed::kCause &&
        (!verdict.detail.empty() || std::ranges::none_of(run.processes, [](const Process* each) {
          return each->state == tool::State::Vanished;
        }));
    const Worth worth = !tool::is_failure(verdict.cause)
                            ? Worth::Healthy
                            : (interrupted ? Worth::Interrupted : Worth::Failure);
    if (worth < ended.worth) continue;
    pruned.cause = verdict.cause;
    const tool::Occurrence failure = occurrence_of(verdict, judgement);
    ended = {&pruned, worth, failure.cause + " " + failure.detail + " " + failure.line};
  }
  return ended;
}

}  // namespace

std::vector<PrunedRun> choose_runs(const std::vector<tool::Run>& runs, const Retention& retention) {
  using enum PrunedRun::State;
  std::map<std::string_view, int> last_restart;
  for (const tool::Run& run : runs) {
    int& last = last_restart[run.job_id];
    if (!run.job_id.empty()) last = std::max(last, run.restart_count);
  }
  tool::Symbols symbols;
  std::vector<PrunedRun> all;
  all.reserve(runs.size());
  std::vector<EndedRun> ended;
  for (const tool::Run& run : runs) {
    const bool was_restarted = run.restart_count < last_restart[run.job_id];
    const bool is_silent = !retention.assume_dead && !was_restarted && may_be_suspended(run);
    all.push_back({&run, run.running ? Running : (is_silent ? Silent : Kept)});
    if (all.back().state == Kept) ended.push_back(weigh(all.back(), symbols));
  }
  std::set<std::string_view> later;
  for (size_t index = ended.size(); index-- > 0;) {
    EndedRun& each = ended[index];
    if (each.worth == Worth::Failure && !later.insert(each.failure).second)
      each.worth = Worth::RepeatedLater;
  }

  const double now = tool::now_unix();
  const auto is_old = [&](const EndedRun& each) {
    return now - each.pruned->run->end_unix > retention.most_age;
  };
  std::ranges::stable_sort(
      ended, {}, [&](const EndedRun& each) { return std::pair(!is_old(each), each.worth); });
  const auto old = static_cast<size_t>(std::ranges::count_if(ended, is_old));
  ended.resize(std::max<size_t>(old, tool::less(ended.size(), retention.keep)));
  for (const EndedRun& each : ended) each.pruned->state = Removed;
  return all;
}

}  // namespace cuguard::cli
