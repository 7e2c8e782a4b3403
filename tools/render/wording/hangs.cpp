// Hangs in words.
#include <fmt/core.h>

#include <algorithm>

#include "model/group_by.h"
#include "render/wording/mismatch.h"
#include "render/wording/stalls.h"

namespace cuguard::tool {
namespace {

constexpr size_t kShown = 3;

/// The function is named before the site, and so is left out of it.
std::string saved_place(const Whereabouts& where, Symbols& symbols) {
  const std::string function = where.function();
  if (function.empty()) return "at " + site_text(where.stack, symbols);
  Lines frames;
  for (const PythonFrame* frame : telling_frames(where.stack.python, 3)) {
    frames.push_back(fmt::format("{}:{}{}", base_name(frame->file), frame->line,
                                 frames.empty() ? "" : " in " + frame->function));
  }
  return fmt::format("in {} at {}", function, join(frames, "  <  "));
}

/// Where an absent process was. With `true` the phrase follows a form of "to be".
std::pair<bool, std::string> place_phrase(const Process& process, const RunContext& c) {
  if (process.ended_well()) return {false, "had finished, and " + ending_text(process)};
  const Whereabouts& where = c.particulars.whereabouts.at(&process);
  const std::string site = site_text(where.stack, c.symbols);
  if (process.is_stopped)
    return {true, site.empty() ? "stopped" : "stopped, and was last seen" + at(site)};
  if (where.call)
    return {where.in_call(), (where.in_call() ? "in " : "last called ") +
                                 operation_text(process, *where.call) + at(site)};
  if (site.empty()) return {false, "left no stack"};
  return {true, saved_place(where, c.symbols)};
}

void add_places(Wording& wording, const Processes& absent, const RunContext& c) {
  const auto places =
      group_by(absent, [&](const Process& each) { return std::optional(place_phrase(each, c)); });
  for (size_t index = 0; index < std::min(places.size(), kShown); ++index) {
    const Processes& alike = places[index];
    const auto [takes_verb, phrase] = place_phrase(*alike[0], c);
    const bool one = alike.size() == 1;
    const char* verb =
        alike[0]->state == State::Running ? (one ? "is " : "are ") : (one ? "was " : "were ");
    wording.add(fmt::format("{} {}{}", names_text(alike), takes_verb ? verb : "", phrase));
  }
  if (places.size() > kShown)
    wording.add(fmt::format("The others were in {} more places.", places.size() - kShown));
}

std::string absence_remedy(const RankAbsent& e, const RunContext& c) {
  if (e.finished)
    return "make every rank run the same number of steps, as with drop_last=True or "
           "DistributedDataParallel's join().";
  const std::string function =
      e.absent.size() == 1 ? c.particulars.whereabouts.at(e.absent[0]).function() : "";
  return fmt::format(
      "find out why {} {}. If that is meant to be, raise the process group's timeout.",
      names_text(e.absent),
      function.empty() ? "did not get there" : "stays so long in " + function);
}

/// False when there is none.
bool add_survived_error(Wording& wording, const RankAbsent& e, const RunContext& c) {
  const Process& process = *e.absent[0];
  const auto add = [&](double time, const std::string& error, const std::string& site) {
    wording.add(fmt::format("Before that, at {}, {} survived an error: {}{}",
                            date_text(process, time), short_name(process), error, at(site)));
  };
  if (e.survived != nullptr) {
    add(e.survived->time, failure_text(process, *e.survived),
        site_text(c.particulars.survived, c.symbols, 3));
  } else {
    const auto& caught = c.particulars.caught;
    if (!caught) return false;
    add(caught->exception.time, exception_text(caught->exception, 200),
        python_site(caught->exception.traceback));
  }
  wording.remedy = kRemedyForSkippingAlone;
  return true;
}

std::string unseen_text(const Stall& stall, const Run& run) {
  return ranks_text(stall.unseen) +
         (stall.group == nullptr || run.is_world(stall.group->size) ? "" : " of that communicator");
}

}  // namespace

std::string timing_text(const Hang& hang, const RunContext& c) {
  const Stall& stall = hang.roots[0];
  const double waited = c.analysis.outcomes.at(&stall.process()).gave_up - stall.since();
  if (waited <= 0) return {};
  return fmt::format("The wait began at {} and {} {}.", date_text(stall.process(), stall.since()),
                     hang.gave_up ? "lasted" : "has lasted", duration_text(waited));
}

template <>
Wording word(const RankAbsent& e, const RunContext& c) {
  const Stall& stall = e.hang.roots[0];
  const bool transfer =
      stall.group != nullptr &&
      stall.first().process->argument(stall.first().wait->calls[0], "peer").has_value();
  Wording result{
      .summary = fmt::format(
          "{}{} {}{}, which {} waited for", e.absent.size() == 1 ? "" : names_text(e.absent) + " ",
          e.finished ? "finished without" : "never entered", transfer ? "its side of " : "",
          operation_text(stall, c.symbols), names_or_count(stall.waiting())),
      .remedy = absence_remedy(e, c)};
  add_stalls(result, e.hang, c);
  add_places(result, e.absent, c);
  if (e.absent.size() == 1 && e.absent[0]->is_stopped) {
    result.summary = fmt::format("it is stopped, and {} waited for it in {}",
                                 names_or_count(stall.waiting()), operation_text(stall, c.symbols));
  }
  if (!add_reason_for_absence(result, *c.analysis.root, c) && !add_survived_error(result, e, c))
    result.add(usual_reason(c.particulars.issuer));
  result.add(timing_text(e.hang, c));
  return result;
}

template <>
Wording word(const NeverJoined& e, const RunContext& c) {
  const Stall& stall = e.hang.roots[0];
  Wording result{
      .summary = unseen_text(stall, c.run) + " never joined " +
                 (stall.group != nullptr ? "the communicator" : operation_text(stall, c.symbols)),
      .remedy =
          "look at the launcher's output for a rank that never started, or died before "
          "it touched its GPU."};
  add_stalls(result, e.hang, c);
  result.add(timing_text(e.hang, c));
  return result;
}

template <>
Wording word(const UnseenRanks& e, const RunContext& c) {
  const Stall& stall = e.hang.roots[0];
  Wording result{
      .summary = fmt::format("{} never finished, and {} left no dump here",
                             operation_text(stall, c.symbols), unseen_text(stall, c.run)),
      .remedy =
          "gather the dumps of all hosts and report again; a CUGUARD_DIR on a shared "
          "file system does that by itself."};
  add_stalls(result, e.hang, c);
  result.add(
      "Every rank that left a dump had entered it, so the cause lies with the others or with the "
      "network.");
  result.add(timing_text(e.hang, c));
  return result;
}

template <>
Wording word(const StallAmongPeers& e, const RunContext& c) {
  const Stall& stall = e.hang.roots[0];
  const Progress& waiter = *stall.longest_on_host;
  Wording result{
      .summary =
          fmt::format("{} {}, and no rank on record is elsewhere", operation_text(stall, c.symbols),
                      e.hang.gave_up ? "never ended" : "does not end"),
      .remedy =
          "make every rank issue the same collectives on the same groups, in the same order."};
  if (waiter.thread.function != 0) {
    result.remedy = "make every rank end its communicators, and in the same order.";
  } else if (waiter.thread.is_in_kernel) {
    result.remedy =
        "run it with NCCL as a shared library, so that the ranks' calls can be compared. If they "
        "agree, check the network.";
  } else if (waiter.thread.is_in_rendezvous) {
    result.remedy =
        "check that every rank was started, that one of them is rank 0, and that all have "
        "the same world size, MASTER_ADDR and MASTER_PORT. A leftover RANK or NODE_RANK in the "
        "environment also does this.";
  } else if (!waiters_elsewhere(stall, c).empty()) {
    result.summary = "the ranks wait for each other at different lines";
    result.remedy +=
        " Between those lines, look for a branch or a continue that depends on the "
        "rank or on its data.";
  }
  add_stalls(result, e.hang, c);
  result.add(timing_text(e.hang, c));
  return result;
}

template <>
Wording word(const TransportStall& e, const RunContext& c) {
  const Stall& stall = e.hang.roots[0];
  Wording result{.summary = fmt::format("every rank entered {}, and it never finished",
                                        operation_text(stall, c.symbols)),
                 .remedy = e.hosts.size() > 1
                               ? "check the network between those hosts. Run with NCCL_DEBUG=INFO, "
                                 "and try NCCL_SOCKET_IFNAME=<interface> or NCCL_IB_DISABLE=1."
                               : "run with NCCL_DEBUG=INFO and try NCCL_P2P_DISABLE=1; if that "
                                 "helps, look at PCIe ACS and the IOMMU."};
  add_stalls(result, e.hang, c);
  result.add(e.reached ? "Every rank's GPU came to it, so no kernel before it is stuck."
                       : "The record does not show that every rank's GPU came to it: a kernel "
                         "before it may be stuck.");
  result.add(fmt::format("The communicator spans {}: {}.", counted(e.hosts.size(), "host"),
                         join({e.hosts.begin(), e.hosts.end()}, ", ", 4)));
  Lines settings;
  for (const auto& [key, value] : stall.first().process->facts) {
    if (key.starts_with("env.NCCL_")) settings.push_back(key.substr(4) + "=" + shorten(value, 60));
  }
  result.add(settings.empty() ? "None of NCCL's transport settings was set."
                              : "NCCL's settings: " + join(settings, " ", 8));
  result.add(timing_text(e.hang, c));
  return result;
}

}  // namespace cuguard::tool
