// Where a job stands, and which ranks wait for which, in words.
#include "render/wording/stalls.h"

#include <fmt/core.h>

#include <algorithm>
#include <ranges>

#include "model/group_by.h"
#include "render/wording/waits.h"

namespace cuguard::tool {
namespace {

std::string host_operation(const Progress& waiter, Symbols& symbols) {
  const Task& thread = waiter.thread;
  if (thread.function != 0) return waiter.process->function(thread.function).name;
  if (thread.is_in_rendezvous) return "the rendezvous at the store";
  if (thread.is_in_kernel)
    return thread.collective.empty() ? "a kernel of NCCL's" : shorten(thread.collective, 80);
  if (!thread.collective.empty()) return thread.collective;
  const NativeFrame* entry = mpi_entry(thread.stack);
  if (entry == nullptr) return "a collective of Gloo's";
  const std::string name = plain_name(symbols.resolve(*entry).function);
  // A library names each function twice, once with a P for profilers.
  return name.empty() ? "a call of MPI's" : name.substr(name[0] == 'P' ? 1 : 0);
}

/// Until the hang limit it counts as working, though nothing shows that it does.
bool has_gone_quiet(const Progress& progress) {
  constexpr double kNoticeablePause = 10;
  return progress.basis == Basis::GpuWork && progress.until - progress.gpu_time > kNoticeablePause;
}

}  // namespace

std::string operation_text(const Stall& stall, Symbols& symbols) {
  return stall.group != nullptr ? operation_text(stall.process(), stall.first().wait->calls[0])
                                : host_operation(*stall.longest_on_host, symbols);
}

std::vector<Processes> waiters_elsewhere(const Stall& stall, const RunContext& c) {
  if (stall.group != nullptr) return {};
  const Site usual = stall.site(c.symbols);
  return group_by(stall.on_host, [&](const Process& each) -> std::optional<std::string> {
    const auto found = c.analysis.standings.find(&each);
    if (found == c.analysis.standings.end() || !found->second.waits_among_peers()) return {};
    const Stack& stack = found->second.thread.stack;
    if (site_of(stack, c.symbols) == usual) return {};
    return site_text(stack, c.symbols, 1);
  });
}

void add_stall(Wording& wording, const Stall& stall, const RunContext& c, const std::string& more) {
  const Process& process = stall.process();
  std::string where;
  bool now = process.state == State::Running;
  if (stall.group != nullptr) {
    const Wait& wait = *stall.first().wait;
    where = "in " + wait_text(stall.first());
    if (!wait.site.known())
      where += at(site_text(c.particulars.waits.at(&stall.first()), c.symbols, 1));
    now = now && !wait.broken;
  } else {
    where = fmt::format("on the {}{} in {}{}",
                        stall.longest_on_host->thread.is_in_kernel ? "GPU" : "host",
                        stall.on_host.size() > 1 ? ", " + short_name(process) : "",
                        operation_text(stall, c.symbols),
                        at(site_text(stall.longest_on_host->thread.stack, c.symbols, 2)));
  }
  const Processes waiting = stall.waiting();
  wording.add(fmt::format("{} {} {}{}", names_text(waiting),
                          !now ? "waited" : (waiting.size() == 1 ? "waits" : "wait"), where, more));
  for (const Processes& alike : waiters_elsewhere(stall, c) | std::views::take(kPlacesShown)) {
    const Progress& waiter = c.analysis.standings.at(alike[0]);
    wording.add(fmt::format("  {} at another line, in {}{}", names_text(alike),
                            host_operation(waiter, c.symbols),
                            at(site_text(waiter.thread.stack, c.symbols, 2))));
  }
  wording.waiters_told.push_back(waiting);
}

void add_stalls(Wording& wording, const Hang& hang, const RunContext& c) {
  static_assert(kPlacesShown <= kMostStallsTold);
  for (const Stall& stall : std::span(hang.roots).first(std::min(hang.roots.size(), kPlacesShown)))
    add_stall(wording, stall, c);
}

bool add_reason_for_absence(Wording& wording, const Progress& root, const RunContext& c) {
  const Process& process = *root.process;
  if (root.basis == Basis::Stopped) {
    wording.remedy =
        process.state != State::Running
            ? "find out what stopped it: a signal, a frozen cgroup or a debugger."
            : fmt::format(
                  "let it go on: kill -CONT {} on {}, thaw its cgroup, or leave the debugger.",
                  process.header.pid, process.host);
    return true;
  }
  if (root.basis == Basis::None || root.basis == Basis::Gone) return false;
  wording.add(fmt::format("There {} {}.", short_name(process), basis_text(root)));
  add_ends(wording, root, c.symbols);
  const std::string remedy = root.is(Standing::Blocked) ? blocked_remedy(root) : "";
  if (!remedy.empty()) wording.remedy = remedy;
  return !remedy.empty();
}

std::string standing_clause(const Analysis& analysis) {
  if (!analysis.root || !analysis.root->goes_on()) return {};
  if (has_gone_quiet(*analysis.root)) return ", and has paused too briefly to be judged";
  return analysis.root->is(Standing::Working) ? ", and at work" : ", and awaits input";
}

void add_standing(Wording& wording, const RunContext& c) {
  const auto& root = c.analysis.root;
  if (!c.run.running || !root || root->basis == Basis::Stopped) return;
  if (has_gone_quiet(*root)) {
    return wording.add(
        fmt::format("The GPU of {} has started and finished nothing for {}. Report again when that "
                    "has lasted {}.",
                    short_name(*root->process), duration_text(root->until - root->gpu_time),
                    duration_text(hang_limit(*root->process))));
  }
  const bool is_known = root->goes_on();
  wording.add(fmt::format("{} {}{}", short_name(*root->process),
                          is_known || root->basis == Basis::None
                              ? basis_text(*root)
                              : "is " + wait_phrase(root->thread, *root->process),
                          at(site_text(root->thread.stack, c.symbols))));
  add_ends(wording, *root, c.symbols);
  if (c.analysis.patient_wait) add_stalls(wording, *c.analysis.patient_wait, c);
  if (root->basis == Basis::GpuWork) return;
  wording.add(fmt::format("Its GPU has had no work for {}{}.",
                          duration_text(root->until - root->gpu_time),
                          is_known ? "" : ", and its progress is not known"));
}

Lines straggler_lines(const std::vector<Straggler>& stragglers) {
  Lines lines;
  for (const Straggler& each : stragglers) {
    lines.push_back(fmt::format(
        "{} is late: the others waited about {} for it, {:.0f}% of the {} measured. {}",
        short_name(*each.process), duration_text(each.lost), 100 * each.lost / each.span,
        duration_text(each.span),
        each.site ? fmt::format("It spent {} more than they did at {}.",
                                duration_text(each.at_site), python_site({*each.site}, 1))
                  : "No Python line accounts for that: look at its GPU's clocks and its share of "
                    "the work."));
  }
  return lines;
}

static std::string may_be_healthy_text(const std::string& who, const Analysis& analysis) {
  const Progress& root = *analysis.root;
  const Processes waiting = analysis.hang ? analysis.hang->roots[0].waiting() : Processes();
  const std::string subject =
      waiting.empty()
          ? who
          : fmt::format("{} {} while {}", names_or_count(waiting),
                        waiting.size() == 1 ? "waits" : "wait", short_name(*root.process));
  return fmt::format("the job may be healthy: {} {}, with its GPU idle", subject, basis_text(root));
}

template <>
Wording word(const HostStall& e, const RunContext& c) {
  const Progress& root = *c.analysis.root;
  const Process& process = *root.process;
  const bool now = process.state == State::Running;
  const std::string who = e.processes.size() > 1 ? short_name(process) : "it";
  const std::string site = at(site_text(root.thread.stack, c.symbols));
  Wording result{
      .summary = fmt::format("the GPU {} idle{}, and {} {}", now ? "is" : "was",
                             e.processes.size() > 1 ? " on " + names_or_count(e.processes) : "",
                             who, basis_text(root)),
      .remedy = blocked_remedy(root)};
  if (root.is(Standing::Repeating)) {
    result.remedy =
        now ? "none, if this is meant to take so long: cuguard cannot tell a long loop from an "
              "endless one. Otherwise read that loop's condition, and find out why it is not met."
            : "read that loop's condition, and find out why it is not met. If the loop is only "
              "long, give the job more time: cuguard cannot tell the two apart.";
    if (c.analysis.hang) add_stalls(result, *c.analysis.hang, c);
    if (now) result.summary = may_be_healthy_text(who, c.analysis);
    result.add(fmt::format("{} {}{}", short_name(process), now ? "is" : "was", site));
  } else {
    if (result.remedy.empty())
      result.remedy =
          "find out what should end the wait at that line, and give the wait a time limit.";
    result.add(fmt::format("{} {} for {}{}", short_name(process), now ? "has stood" : "stood",
                           duration_text(root.until - root.since), site));
  }
  add_ends(result, root, c.symbols);
  if (root.basis == Basis::LongCall) {
    result.summary = fmt::format("{} {}", who, basis_text(root));
    result.remedy =
        "look in that call for a loop whose condition its data keeps true, as a NaN does.";
    result.add(fmt::format("That call {} {}. A step usually takes {}.",
                           now ? "has lasted" : "lasted", duration_text(root.until - root.since),
                           duration_text(root.usual)));
    return result;
  }
  if (root.is(Standing::Repeating)) {
    result.add(
        fmt::format("In the last {} it reached hardly any new code, and moved hardly any bytes.",
                    duration_text(root.until - root.since)));
  }
  result.add(process.streams.empty() && process.devices.empty()
                 ? "It had not used a GPU yet."
                 : fmt::format("Its GPU last had work at {}.", date_text(process, root.gpu_time)));
  return result;
}

}  // namespace cuguard::tool
