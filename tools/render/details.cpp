#include "render/details.h"

#include <fmt/core.h>

#include <algorithm>

#include "model/activity.h"
#include "render/memory.h"

namespace cuguard::tool {
namespace {

using Kind = StackLine::Kind;

class Details {
 public:
  Details(const Process& process, Symbols& symbols, bool full, std::vector<Detail>& details)
      : process_(process), record_(process), symbols_(symbols), full_(full), details_(details) {}

  void add_stacks(const Diagnosis* diagnosis) {
    const Death none;
    const Death& death = diagnosis != nullptr ? diagnosis->death : none;
    const Failure* failure = diagnosis != nullptr ? diagnosis->failure() : nullptr;
    const bool crashed_in_call =
        failure != nullptr && death.crash && failure->note.incident == death.crash->note.incident;
    if (failure != nullptr && !crashed_in_call) {
      add_stack("The failing call's stack", record_.stack(*failure), true);
      Detail log{"The end of the driver's log, which also holds harmless errors"};
      for (const std::string& line : failure->driver_log) log.lines.push_back({Kind::Other, line});
      if (!log.lines.empty()) details_.push_back(std::move(log));
    }
    if (death.exception != nullptr) {
      Detail detail{"The uncaught exception",
                    stack_lines({.python = death.exception->traceback}, symbols_, !full_)};
      detail.lines.insert(detail.lines.begin(),
                          {Kind::Other, exception_text(*death.exception, full_ ? SIZE_MAX : 600)});
      details_.push_back(std::move(detail));
    }
    if (death.crash) {
      add_threads(record_.incident_stacks(death.crash->note.incident), death.crash->note.thread);
    } else if (failure == nullptr && death.exception == nullptr) {
      add_threads(last_stacks(record_), 0);
    }
  }

  void add_ledger(const Ledger& ledger) {
    Detail detail{fmt::format("Who held {}, {} of {}, {}", device_text(*ledger.device),
                              ledger.device->name, size_text(ledger.total),
                              ledger.at_failure ? "at the failure" : "at the last reading")};
    for (const Share& share : ledger.shares()) {
      detail.lines.push_back({Kind::Other, fmt::format("{:>10}  {}", size_text(share.bytes),
                                                       holder_name(ledger, share))});
      if (share.kind == Share::Kind::Application &&
          share.framework == framework_of(process_, ledger.device->ordinal)) {
        add_sites(detail, ledger, format::HolderKind::Application, share.bytes);
        add_idle_cache(detail, ledger);
      }
      if (share.kind == Share::Kind::Plans)
        add_sites(detail, ledger, format::HolderKind::FftPlans, share.bytes);
      if (share.kind == Share::Kind::Others) add_neighbours(detail, ledger);
    }
    const format::Device& entry = ledger.device->entry;
    detail.lines.push_back(
        {Kind::Folded,
         fmt::format("Least free in the run: {}. Reserve: {}{}, which refused {} and caused {}.{}",
                     size_text(entry.least_free_bytes), setting_text(entry.reserve_bytes),
                     entry.reserve_yields != 0 ? " by default, for idle memory only" : "",
                     counted(entry.refusals, "allocation"), counted(entry.flushes, "cache flush"),
                     entry.reserve_yields != 0 && entry.refusals != 0
                         ? " Such a refusal only makes the framework flush its cache and ask again."
                         : "")});
    const std::string loans = loans_text(ledger.device->loans);
    if (!loans.empty()) detail.lines.push_back({Kind::Folded, loans});
    details_.push_back(std::move(detail));
  }

  /// A run of allocations must not hide the last library calls, nor the other way round.
  void add_last_calls(double until) {
    constexpr size_t kEach = 6;
    const auto last = [&](bool of_library) {
      return record_.last_calls(kEach, [&](const Call& call) {
        const format::FunctionNote& note = process_.function(call.function).note;
        const bool minor = note.kind == FunctionKind::GroupStart ||
                           note.kind == FunctionKind::GroupEnd || note.kind == FunctionKind::Setup;
        const bool routine = minor && call.status == 0 && call.state == format::CallState::Returned;
        return seconds(call.time) <= until && !routine &&
               (note.library > Library::Runtime) == of_library;
      });
    };
    std::vector<Call> calls = last(true);
    for (const Call& call : last(false)) calls.push_back(call);
    std::ranges::stable_sort(calls, {}, &Call::time);
    Detail detail{
        fmt::format("The last library calls and allocations of {}, with free memory before each",
                    short_name(process_))};
    for (const Call& call : calls) {
      const std::string site = python_site(record_.stack(0, call.python_stack).python, 1);
      detail.lines.push_back(
          {(call.flags & format::kFailed) != 0 || call.state == format::CallState::Entered
               ? Kind::Own
               : Kind::Other,
           fmt::format("{:>9} {:>10}  {}{}{}: {}{}",
                       "-" + duration_text(until - seconds(call.time)),
                       call.free_bytes == kUnknownBytes ? "?" : size_text(call.free_bytes),
                       process_.devices.size() > 1 ? fmt::format("cuda:{} ", call.device) : "",
                       call_text(process_, call),
                       call.sequence != 0 ? fmt::format(" #{}", call.sequence) : "",
                       outcome_text(process_, call), site.empty() ? "" : ", at " + site)});
    }
    if (!calls.empty()) details_.push_back(std::move(detail));
  }

 private:
  static void add_part(Detail& detail, uint64_t bytes, const std::string& text) {
    detail.lines.push_back(
        {Kind::Folded,
         fmt::format("{:>12}{} {}", "", bytes != kUnknownBytes ? size_text(bytes) : "?", text)});
  }

  /// Their sizes may be from another moment than the total. One that does not fit is left unsaid.
  static void add_neighbours(Detail& detail, const Ledger& ledger) {
    uint64_t room = ledger.others;
    for (size_t index = 0; index < std::min<size_t>(ledger.neighbours.size(), 4); ++index) {
      const Neighbour& each = ledger.neighbours[index];
      const bool fits = each.bytes <= room;
      add_part(detail, fits ? each.bytes : kUnknownBytes, neighbour_name(each));
      if (fits) room -= each.bytes;
    }
  }

  /// The sites are as the record ended, and of any framework. Only those that fit `room` are shown.
  void add_sites(Detail& detail, const Ledger& ledger, format::HolderKind kind, uint64_t room) {
    // A cache lends its blocks to any later line.
    const bool are_plans = kind == format::HolderKind::FftPlans;
    size_t shown = 0;
    for (const format::Site& site : record_.sites()) {
      if (site.kind != kind || site.device != ledger.device->ordinal || site.bytes > room ||
          ++shown > 3)
        continue;
      room -= site.bytes;
      const std::string place =
          site_text(record_.stack(site.native_stack, site.python_stack), symbols_, 2);
      add_part(detail, site.bytes,
               fmt::format("in {} {} {}", counted(site.count, are_plans ? "plan" : "block"),
                           are_plans ? "from" : "first used at",
                           place.empty() ? "an unknown place" : place));
    }
  }

  void add_idle_cache(Detail& detail, const Ledger& ledger) const {
    for (auto each = process_.rescues.rbegin(); each != process_.rescues.rend(); ++each) {
      if (each->note.device != ledger.device->ordinal ||
          each->note.outcome > format::RescueOutcome::FreedNothing)
        continue;
      return add_part(detail, each->note.freed_bytes,
                      fmt::format("of its {} was idle cache at the last rescue",
                                  size_text(each->note.application_bytes)));
    }
  }

  void add_stack(std::string title, const Stack& stack, bool fold) {
    constexpr size_t kMostLines = 16;
    std::vector<StackLine> lines = stack_lines(stack, symbols_, fold && !full_);
    const size_t python_lines = stack_lines({.python = stack.python}, symbols_, true).size();
    const size_t most =
        std::max(kMostLines, std::min(python_lines, 3 * kMostLines) + kMostLines / 2);
    if (fold && !full_ && lines.size() > most + 1) {
      lines.resize(most);
      lines.push_back({Kind::Folded, "... --full-stacks shows the rest"});
    }
    if (!lines.empty()) details_.push_back({std::move(title), std::move(lines)});
  }

  /// Threads that run Python or a recorded call get their stacks. The pools get a line each.
  void add_threads(std::vector<ThreadStack> stacks, uint32_t crashed) {
    std::map<uint32_t, std::string> doing;
    for (const Call& call : record_.open_calls()) {
      doing[call.thread] = ", in " + call_text(process_, call) +
                           (call.device >= 0 ? fmt::format(" on cuda:{}", call.device) : "");
    }
    for (const format::Thread& thread : record_.threads()) {
      if (thread.inner_function != 0)
        doing[thread.id] += ", in " + process_.function(thread.inner_function).name;
    }
    const auto order = [&](const ThreadStack& each) {
      return std::tuple(each.note.thread != crashed, each.note.thread != process_.header.pid,
                        each.stack.python.empty());
    };
    std::ranges::stable_sort(stacks, {}, order);
    std::map<std::string, Lines> others;
    for (const ThreadStack& each : stacks) {
      const uint32_t id = each.note.thread;
      const std::string name = id == process_.header.pid ? "main" : each.name;
      const bool tells = id == crashed || id == process_.header.pid || !each.stack.python.empty() ||
                         doing.contains(id);
      if ((full_ || tells) && (!each.stack.python.empty() || !each.stack.native.empty())) {
        add_stack(
            fmt::format("{} {}{} of {}{}", id == crashed ? "The crashing thread" : "Thread", id,
                        name.empty() ? "" : " (" + name + ")", short_name(process_), doing[id]),
            each.stack, id != crashed);
      } else {
        const std::string site = site_text(each.stack, symbols_, 1);
        others[(site.empty() ? "with no frames to show" : "at " + site) + doing[id]].push_back(
            fmt::format("{} {}", id, name));
      }
      doing.erase(id);
    }
    for (const auto& [id, call] : doing) others[call.substr(2)].push_back(std::to_string(id));
    Detail detail{fmt::format("Other threads of {}", short_name(process_))};
    for (const auto& [place, names] : others)
      detail.lines.push_back({Kind::Other, join(names, ", ", 8) + ": " + place});
    if (!others.empty()) details_.push_back(std::move(detail));
  }

  const Process& process_;
  Record record_;
  Symbols& symbols_;
  bool full_;
  std::vector<Detail>& details_;
};

}  // namespace

const Process& focus_of(const Judgement& judgement) {
  if (!judgement.verdict.blame.witnesses.empty()) return *judgement.verdict.blame.witnesses[0];
  return judgement.advice.tightest ? *judgement.advice.tightest->process
                                   : *judgement.run->processes[0];
}

std::vector<Ledger> ledgers_of(const Judgement& judgement) {
  const Process& process = focus_of(judgement);
  const Failure* failure = judgement.first_failure ? judgement.first_failure->failure() : nullptr;
  std::vector<Ledger> ledgers;
  for (const Device& device : process.devices) {
    const bool failed_here =
        failure != nullptr && device_of(process, failure->note.call) == &device;
    ledgers.push_back(ledger_of(*judgement.run, process, device, failed_here ? failure : nullptr));
    if (failed_here) std::rotate(ledgers.begin(), ledgers.end() - 1, ledgers.end());
  }
  return ledgers;
}

std::vector<Detail> details_of(const Judgement& judgement, const std::vector<Ledger>& ledgers,
                               Symbols& symbols, bool full_stacks) {
  std::vector<Detail> details;
  const Diagnosis* diagnosis = judgement.first_failure ? &*judgement.first_failure : nullptr;
  const Process& focus = focus_of(judgement);
  Details of_focus(focus, symbols, full_stacks, details);
  if (!judgement.verdict.blame.witnesses.empty()) of_focus.add_stacks(diagnosis);
  for (size_t index = 1; index < judgement.verdict.blame.witnesses.size(); ++index) {
    const Process& process = *judgement.verdict.blame.witnesses[index];
    const auto& waits = judgement.outcomes.at(&process).waits;
    if (waits.empty()) continue;
    const Call& call = waits[0]->wait->calls[0];
    Record record(process);
    Stack stack = record.stack(call);
    if (!full_stacks && !stack.python.empty())
      stack = {.python = stack.python, .python_cut = stack.python_cut};
    const auto lines = stack_lines(stack, symbols, !full_stacks);
    if (!lines.empty())
      details.push_back(
          {fmt::format("Where {} entered {}", short_name(process), operation_text(process, call)),
           lines});
  }
  for (const Ledger& ledger : ledgers) of_focus.add_ledger(ledger);
  if (judgement.verdict.blame.witnesses.empty()) return details;
  double until = focus.last_alive;
  if (diagnosis != nullptr)
    until = diagnosis->failure() != nullptr ? diagnosis->failure()->time : diagnosis->death.onset;
  of_focus.add_last_calls(until);
  return details;
}

}  // namespace cuguard::tool
