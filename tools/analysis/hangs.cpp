#include "analysis/hangs.h"

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "analysis/activity.h"

namespace cuguard::tool {
namespace {

constexpr size_t kShown = 3;

Processes waiting_processes(const Stall& stall) {
  Processes processes;
  for (const Member* member : stall.waiters) processes.push_back(member->process);
  return processes;
}

std::string stall_operation(const Stall& stall) {
  return operation_text(*stall.first().process, stall.first().wait->calls[0]);
}

/// "ranks 0-510 wait in ncclAllReduce #2409 at trainer.py:88 in step"
std::string stall_text(const Stall& stall, Symbols& symbols) {
  const Member& member = stall.first();
  const bool now = member.process->state == State::Running && !member.wait->broken;
  std::string text = wait_text(member);
  if (member.wait->site.empty()) {
    Record record(*member.process);
    const std::string site = site_text(record.stack(member.wait->calls[0]), symbols, 1);
    if (!site.empty()) text += " at " + site;
  }
  return fmt::format("{} {} in {}", names_text(waiting_processes(stall)),
                     !now ? "waited" : (stall.waiters.size() == 1 ? "waits" : "wait"), text);
}

void add_stalls(Finding& finding, const Hang& hang, Symbols& symbols) {
  for (size_t index = 0; index < std::min(hang.roots.size(), kShown); ++index) {
    finding.add(stall_text(hang.roots[index], symbols));
  }
  finding.site = hang.roots[0].first().wait->site;
}

/// What follows "is" starts with '@', because the verb depends on how many share the place.
std::string place_text(const Whereabouts& where) {
  if (!where.call.empty()) {
    return (where.in_call ? "@ in " : "last called ") + where.call +
           (where.site.empty() ? "" : " at " + where.site);
  }
  if (where.site.empty()) return "left no stack";
  std::string site = where.site;
  const std::string named = " in " + where.function;
  if (where.function.empty() || site.find(named) == std::string::npos) return "@ at " + site;
  return "@" + named + " at " + site.erase(site.find(named), named.size());
}

/// Says where the absent were, and returns the Python function that the last of them was in.
std::string add_places(Finding& finding, const Processes& absent, Symbols& symbols) {
  std::string function;
  const auto places = group_by(absent, [&](const Process& process) {
    if (!process.died() && process.state != State::Running)
      return "had finished, and " + ending_text(process);
    Record record(process);
    const Whereabouts where = whereabouts(record, symbols);
    function = where.function;
    return place_text(where);
  });
  constexpr std::array kVerbs = {"were", "was", "are", "is"};
  for (size_t index = 0; index < std::min(places.size(), kShown); ++index) {
    auto [text, processes] = places[index];
    const size_t verb =
        (processes[0]->state == State::Running ? 2 : 0) + (processes.size() == 1 ? 1 : 0);
    if (text.starts_with('@')) text.replace(0, 1, kVerbs[verb]);
    finding.add(names_text(processes) + " " + text);
  }
  if (places.size() > kShown)
    finding.add(fmt::format("The others were in {} more places.", places.size() - kShown));
  return function;
}

void explain_absence(Finding& finding, const Hang& hang, Symbols& symbols) {
  const Processes absent = absent_processes(hang);
  add_stalls(finding, hang, symbols);
  const std::string function = add_places(finding, absent, symbols);
  const bool finished = std::ranges::none_of(
      absent, [](const Process* each) { return each->died() || each->state == State::Running; });
  const std::string operation = stall_operation(hang.roots[0]);
  const Processes waiting = waiting_processes(hang.roots[0]);
  std::string waiters = names_text(waiting);
  if (waiters.ends_with(" more")) waiters = counted(waiting.size(), "rank");
  const bool transfer = operation.find(" peer ") != std::string::npos;
  finding.summary =
      fmt::format("{} {}, which {} waited for", finished ? "finished without" : "never entered",
                  transfer ? "its side of " + operation : operation, waiters);
  if (absent.size() == 1) {
    finding.process = absent[0];
    finding.rank = absent[0]->rank;
  } else {
    finding.summary = names_text(absent) + " " + finding.summary;
  }
  const std::string why =
      absent.size() == 1 && !function.empty()
          ? fmt::format("{} stays so long in {}", short_name(*absent[0]), function)
          : names_text(absent) + " did not get there";
  finding.remedy =
      finished
          ? "make every rank run the same number of steps, as with drop_last=True or "
            "DistributedDataParallel's join()."
          : fmt::format(
                "find out why {}. If that is meant to be, raise the process group's timeout.", why);
}

void explain_cycle(Finding& finding, const Hang& hang, Symbols& symbols) {
  finding.summary =
      "ranks wait for each other in a cycle, having issued operations in different orders";
  for (size_t index = 0; index < std::min(hang.roots.size(), 2 * kShown); ++index) {
    const Stall& stall = hang.roots[index];
    finding.add(fmt::format("{} (communicator {:x}), for {}", stall_text(stall, symbols),
                            stall.group->id, names_text(stall.held_up)));
  }
  if (hang.roots.size() > 2 * kShown)
    finding.add(fmt::format("The cycle has {} steps in all.", hang.roots.size()));
  // One rank is out of step if it alone holds up more ranks than wait anywhere else in the cycle.
  const auto size = [](const Stall& stall) { return stall.waiters.size(); };
  const Stall& largest = *std::ranges::max_element(hang.roots, {}, size);
  if (largest.held_up.size() == 1 && std::ranges::count(hang.roots, size(largest), size) == 1) {
    finding.process = largest.held_up[0];
    finding.rank = finding.process->rank;
  }
  finding.site = largest.first().wait->site;
  finding.remedy =
      "issue operations on overlapping communicators in the same order on every rank, and put a "
      "send and "
      "its receive in one group (batch_isend_irecv).";
}

void explain_unseen(Finding& finding, const Run& run, const Hang& hang, Symbols& symbols) {
  const Stall& stall = hang.roots[0];
  add_stalls(finding, hang, symbols);
  const bool whole_world = stall.group->size == run.world_size || run.world_size == 0;
  const std::string who = ranks_text(stall.unseen) + (whole_world ? "" : " of that communicator");
  if (stall.first().wait->creating) {
    finding.summary = fmt::format("{} never joined the communicator", who);
    if (whole_world && stall.unseen.size() == 1) finding.rank = stall.unseen[0];
    finding.remedy =
        "look at the launcher's output for a rank that never started, or died before it touched "
        "its GPU.";
    return;
  }
  finding.cause = Cause::Unknown;
  finding.summary =
      fmt::format("{} never finished, and {} left no dump here", stall_operation(stall), who);
  finding.add(
      "Every rank that left a dump had entered it, so the cause lies with the others or with the "
      "network.");
  finding.remedy =
      "gather the dumps of all hosts and report again; a CUGUARD_DIR on a shared file system does "
      "that by itself.";
}

void explain_transport(Finding& finding, const Hang& hang, Symbols& symbols) {
  const Stall& stall = hang.roots[0];
  finding.cause = Cause::TransportStall;
  finding.summary =
      fmt::format("every rank entered {}, and it never finished", stall_operation(stall));
  add_stalls(finding, hang, symbols);
  std::set<std::string> hosts;
  for (const Member& member : stall.group->members) hosts.insert(member.process->host);
  finding.add(fmt::format("The communicator spans {}: {}.", counted(hosts.size(), "host"),
                          join({hosts.begin(), hosts.end()}, ", ", 4)));
  Lines settings;
  for (const auto& [key, value] : stall.first().process->facts) {
    if (key.starts_with("env.NCCL_")) settings.push_back(key.substr(4) + "=" + shorten(value, 60));
  }
  finding.add(settings.empty() ? "None of NCCL's transport settings was set."
                               : "NCCL's settings: " + join(settings, " ", 8));
  finding.remedy = hosts.size() > 1
                       ? "check the network between those hosts. Run with NCCL_DEBUG=INFO, and try "
                         "NCCL_SOCKET_IFNAME=<interface> or NCCL_IB_DISABLE=1."
                       : "run with NCCL_DEBUG=INFO and try NCCL_P2P_DISABLE=1; if that helps, look "
                         "at PCIe ACS and the IOMMU.";
}

}  // namespace

std::string wait_text(const Member& member) {
  const Wait& wait = *member.wait;
  return operation_text(*member.process, wait.calls[0]) +
         (wait.site.empty() ? "" : " at " + wait.site);
}

Processes absent_processes(const Hang& hang) {
  Processes absent;
  std::set<const Process*> seen;
  for (const Stall& stall : hang.roots) {
    for (const Process* process : stall.absent) {
      if (seen.insert(process).second) absent.push_back(process);
    }
  }
  return absent;
}

Finding explain_hang(const Run& run, const Hang& hang, const Fates& fates, Symbols& symbols) {
  Finding finding{.cause = Cause::RankAbsent};
  switch (hang.kind) {
    case Hang::Kind::Absent:
      explain_absence(finding, hang, symbols);
      break;
    case Hang::Kind::Cycle:
      explain_cycle(finding, hang, symbols);
      break;
    case Hang::Kind::Unseen:
      explain_unseen(finding, run, hang, symbols);
      break;
    case Hang::Kind::Transport:
      explain_transport(finding, hang, symbols);
      break;
  }
  const Member& first = hang.roots[0].first();
  const double waited = fates.at(first.process).gave_up - first.wait->since;
  finding.add(fmt::format("The wait began at {} and {} {}.",
                          date_text(*first.process, first.wait->since),
                          hang.gave_up ? "lasted" : "has lasted", duration_text(waited)));
  return finding;
}

}  // namespace cuguard::tool
