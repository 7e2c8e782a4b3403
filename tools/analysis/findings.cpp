#include <fmt/core.h>

#include <algorithm>
#include <csignal>
#include <set>

#include "analysis/activity.h"
#include "analysis/health.h"
#include "analysis/judgement.h"
#include "analysis/mismatch.h"

namespace cuguard::tool {
namespace {

using Findings = std::vector<Finding>;

constexpr size_t kMostOfAKind = 4;

std::string at(const std::string& site) { return site.empty() ? "" : " at " + site; }

bool was_survived(const Judgement& judgement, const Process& process, const Failure& failure) {
  const bool is_cause = judgement.diagnosis && judgement.diagnosis->process == &process;
  const auto& diagnosis = is_cause ? judgement.diagnosis : judgement.fates.at(&process).diagnosis;
  return !diagnosis || failure.time < diagnosis->death.onset;
}

void add_survived_failures(Findings& findings, const Judgement& judgement, Symbols& symbols) {
  struct Kind {
    const Failure* first;
    Processes processes;
    uint64_t most_repeats = 0;
  };
  std::map<std::pair<std::string_view, int>, Kind> kinds;
  for (const Process* process : judgement.run->processes) {
    for (const Failure& failure : process->failures) {
      if (failure.note.severity != format::Severity::Earnest ||
          !was_survived(judgement, *process, failure))
        continue;
      const Call& call = failure.note.call;
      Kind& kind =
          kinds.try_emplace({process->function(call.function).name, call.status}, Kind{&failure})
              .first->second;
      if (kind.processes.empty() || kind.processes.back() != process)
        kind.processes.push_back(process);
      kind.most_repeats = std::max<uint64_t>(kind.most_repeats, failure.note.repeats);
    }
  }
  size_t shown = 0;
  for (const auto& [key, kind] : kinds) {
    if (++shown > 2 * kMostOfAKind) break;
    const Process& process = *kind.processes[0];
    Record record(process);
    const Death death{.failures = {*kind.first}, .onset = kind.first->time};
    Finding finding =
        explain(*judgement.run, diagnose(*judgement.run, record, symbols, death), symbols);
    const std::string times = kind.most_repeats > 0 ? fmt::format(" ({} times or more)",
                                                                  count_text(kind.most_repeats + 1))
                                                    : "";
    finding.summary =
        fmt::format("{} went on after {}{}{}: {}", names_text(kind.processes),
                    failure_text(process, *kind.first), times, at(finding.site), finding.summary);
    findings.push_back(std::move(finding));
  }
}

void add_survived_endings(Findings& findings, const Judgement& judgement, Symbols& symbols) {
  std::set<Cause> told;
  for (const Process* process : judgement.run->processes) {
    const Fate& fate = judgement.fates.at(process);
    if (fate.role != Fate::Role::Survived || fate.diagnosis->cause() == Cause::Killed) continue;
    if (!told.insert(fate.diagnosis->cause()).second) continue;
    Finding finding = explain(*judgement.run, *fate.diagnosis, symbols);
    finding.summary = fmt::format("the job outlived {}: {}", full_name(*process), finding.summary);
    findings.push_back(std::move(finding));
  }
  const auto add_groups = [&](Cause cause,
                              const std::function<std::string(const Process&)>& describe) {
    const auto groups = group_by(judgement.run->processes, describe);
    for (size_t index = 0; index < std::min(groups.size(), kMostOfAKind); ++index) {
      findings.push_back({.cause = cause,
                          .summary = names_text(groups[index].second) + " " + groups[index].first});
    }
  };
  add_groups(Cause::ApplicationError, [&](const Process& process) -> std::string {
    const auto& diagnosis = judgement.fates.at(&process).diagnosis;
    if (process.exceptions.empty() ||
        (diagnosis && process.exceptions[0].time >= diagnosis->death.onset))
      return {};
    const Exception& exception = process.exceptions[0];
    return fmt::format("went on after an uncaught exception{}: {}",
                       at(python_site(exception.traceback, 1)), exception_text(exception, 100));
  });
  add_groups(Cause::Killed, [&](const Process& process) -> std::string {
    if (process.died() || process.is_helper || process.signals.empty() ||
        process.signals[0].note.signal != SIGTERM)
      return {};
    const std::string& sender = process.signals[0].sender;
    return fmt::format("got SIGTERM{}, handled it, and {}", sender.empty() ? "" : " from " + sender,
                       ending_text(process));
  });
}

void add_ended_waits(Findings& findings, const Judgement& judgement, Symbols& symbols) {
  const Process* longest_in = nullptr;
  const Timed<format::WaitNote>* longest = nullptr;
  Processes processes;
  const auto length = [](const auto& wait) { return wait.time - seconds(wait.note.since); };
  for (const Process* process : judgement.run->processes) {
    const Fate& fate = judgement.fates.at(process);
    for (const auto& wait : process->waits) {
      if (wait.note.ended == 0 ||
          (!fate.waits.empty() && wait.time >= fate.waits[0]->wait->since + 0.5))
        continue;
      if (processes.empty() || processes.back() != process) processes.push_back(process);
      if (longest != nullptr && length(wait) <= length(*longest)) continue;
      longest = &wait;
      longest_in = process;
    }
  }
  if (longest == nullptr) return;
  Record record(*longest_in);
  Finding finding{.cause = Cause::RankAbsent, .process = longest_in, .time = longest->time};
  finding.site = waiting_site(record, longest->note.call, longest->time);
  if (finding.site.empty()) finding.site = site_text(record.stack(longest->note.call), symbols, 1);
  finding.summary = fmt::format("{} waited up to {} in {}{}, and the wait ended by itself",
                                names_text(processes), duration_text(length(*longest)),
                                operation_text(*longest_in, longest->note.call), at(finding.site));
  finding.remedy =
      "nothing, if one rank is meant to pause so long; raise CUGUARD_HANG_AFTER to silence the "
      "log.";
  findings.push_back(std::move(finding));
}

void add_strays(Findings& findings, const Run& run, Symbols& symbols) {
  Processes strays;
  std::optional<CardUser> first;
  for (const auto& [key, users] : run.cards) {
    for (const CardUser& user : users) {
      if (users.size() < 2 || !is_stray(run, user)) continue;
      strays.push_back(user.process);
      if (!first) first = user;
    }
  }
  if (!first) return;
  const Process& process = *first->process;
  const format::Device& entry = first->device->entry;
  Record record(process);
  Finding finding{.cause = Cause::OtherProcessMemory, .process = &process, .rank = process.rank};
  finding.site =
      site_text(record.stack(entry.first_native_stack, entry.first_python_stack), symbols, 1);
  finding.summary = fmt::format(
      "{} held memory on another rank's GPU: {} had a context and {} on {}, first used by {}{}",
      names_text(strays), strays.size() == 1 ? "it" : short_name(process),
      size_text(held_bytes(process, first->device->ordinal)), device_text(*first->device),
      process.function(entry.first_function).name, at(finding.site));
  finding.remedy =
      "select the rank's device before that line, and pass map_location to torch.load.";
  findings.push_back(std::move(finding));
}

void add_mixed_installs(Findings& findings, const Run& run) {
  for (const Library library : {Library::Cudnn, Library::Cublas}) {
    for (const Process* process : run.processes) {
      const std::string text = mixed_install_text(*process, library);
      if (text.empty()) continue;
      findings.push_back(
          {.cause = Cause::LibraryMix,
           .summary = fmt::format("parts of {} come from two installs: {}", library_name(library),
                                  text.substr(0, text.size() - 1)),
           .remedy = "keep one of them.",
           .process = process});
      break;
    }
  }
}

}  // namespace

Findings findings_of(const Judgement& judgement, Symbols& symbols) {
  const Run& run = *judgement.run;
  const Cause cause = judgement.verdict.cause;
  Findings findings;
  add_survived_failures(findings, judgement, symbols);
  add_survived_endings(findings, judgement, symbols);
  if (cause != Cause::Rescued) {
    if (auto rescues = explain_rescues(run, judgement.advice, symbols))
      findings.push_back(*rescues);
  }
  if (cause != Cause::CollectiveMismatch) {
    const std::vector<Mismatch> mismatches = find_mismatches(judgement.groups);
    if (!mismatches.empty()) findings.push_back(explain_mismatch(mismatches[0], symbols));
  }
  add_ended_waits(findings, judgement, symbols);
  add_strays(findings, run, symbols);
  if (cause != Cause::LibraryMix) add_mixed_installs(findings, run);
  return findings;
}

}  // namespace cuguard::tool
