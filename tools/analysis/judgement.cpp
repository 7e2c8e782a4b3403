#include "analysis/judgement.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "analysis/hangs.h"
#include "analysis/health.h"
#include "analysis/mismatch.h"

namespace cuguard::tool {
namespace {

using Role = Fate::Role;

const Fate* earliest(const Judgement& judgement, Role role) {
  const Fate* first = nullptr;
  for (const Process* process : judgement.run->processes) {
    const Fate& fate = judgement.fates.at(process);
    if (fate.role == role && (first == nullptr || fate.order() < first->order())) first = &fate;
  }
  return first;
}

/// Whether a death came before the waiting ranks gave up, so that they waited because of it.
bool precedes(const Fate& fate, const Hang& hang) {
  const Process& process = *fate.diagnosis->process;
  const Death& death = fate.diagnosis->death;
  if (!hang.gave_up) return true;
  const double lead = *hang.gave_up - process.shared_time(death.onset);
  if (fate.diagnosis->cause() != Cause::Killed) {
    const bool unexplained = death.failures.empty() && death.exception == nullptr && !death.crash;
    return lead > (hang.interrupted && !unexplained ? -0.25 : (hang.interrupted ? -1 : 0));
  }
  // A hung job is killed as a whole, and its absent rank with it.
  const bool vanished = !death.termination && death.exception == nullptr;
  if (vanished && hang.interrupted && hang.waited < hang_limit(process)) return lead > -0.25;
  return lead > std::min(vanished ? heartbeat_gap(process) + 1 : 2, hang.waited / 2);
}

/// The failure that the hang follows from, if there is one.
std::optional<Diagnosis> cause_of_hang(const Judgement& judgement, const Hang& hang,
                                       Symbols& symbols) {
  const Fate* first = nullptr;
  for (const Process* process : judgement.run->processes) {
    const Fate& fate = judgement.fates.at(process);
    const bool candidate =
        fate.role == Role::Own || (fate.role == Role::Passive && fate.diagnosis->death.termination);
    if (!candidate || !precedes(fate, hang)) continue;
    if (first == nullptr || fate.order() < first->order()) first = &fate;
  }
  if (first != nullptr && first->role == Role::Own && first->diagnosis->cause() != Cause::Killed)
    return first->diagnosis;
  for (const Process* process : absent_processes(hang)) {
    if (process->failures.empty()) continue;
    Record record(*process);
    auto death = find_death(record, true);
    if (death && !death->failures.empty() &&
        process->shared_time(death->onset) < hang.gave_up.value_or(1e300)) {
      return diagnose(*judgement.run, record, symbols, std::move(*death));
    }
  }
  return first != nullptr ? first->diagnosis : std::nullopt;
}

/// A program that finds no driver may print the status and exit 0, having done nothing.
std::optional<Diagnosis> never_reached_a_gpu(const Run& run, Symbols& symbols) {
  if (!run.cards.empty()) return std::nullopt;
  for (const Process* process : run.processes) {
    for (const Failure& failure : process->failures) {
      if (failure.note.severity != format::Severity::Earnest) continue;
      Record record(*process);
      Diagnosis diagnosis =
          diagnose(run, record, symbols, {.failures = {failure}, .onset = failure.time});
      if (diagnosis.cause() == Cause::DriverUnusable) return diagnosis;
    }
  }
  return std::nullopt;
}

/// When a job is ended as a whole, the rank that went a moment earlier is not to blame.
void share_the_kill(Judgement& judgement) {
  const Diagnosis& first = *judgement.diagnosis;
  const auto sender = [](const Death& death) {
    return death.termination ? death.termination->sender : "?";
  };
  Processes alike;
  for (const auto& [process, fate] : judgement.fates) {
    if (!fate.diagnosis || fate.diagnosis->cause() != Cause::Killed || process->is_helper) continue;
    const Death& death = fate.diagnosis->death;
    const double lag =
        process->shared_time(death.onset) - first.process->shared_time(first.death.onset);
    if (sender(death) == sender(first.death) && std::abs(lag) < heartbeat_gap(*process) + 1)
      alike.push_back(process);
  }
  if (alike.size() < 2) return;
  Finding& verdict = judgement.verdict;
  verdict.rank.reset();
  verdict.process = nullptr;
  verdict.summary = names_text(alike) + " were " + verdict.summary;
  const bool one_host = std::ranges::all_of(
      alike, [&](const Process* each) { return each->host == first.process->host; });
  const std::string where =
      one_host && judgement.run->hosts.size() > 1 ? ", all on " + first.process->host : "";
  verdict.evidence.insert(verdict.evidence.begin(),
                          fmt::format("They went together{}. {} stands for them:", where,
                                      capitalized(full_name(*first.process))));
}

std::string circumstances(const Run& run, const Diagnosis& diagnosis) {
  const Process& process = *diagnosis.process;
  const double onset = diagnosis.death.onset;
  const std::string text =
      fmt::format("{}, {} into {}.", date_text(process, onset),
                  duration_text(process.shared_time(onset) - run.start_unix),
                  run.job_id.empty() ? "the run" : "job " + shorten(run.job_id, 40));
  Lines asides;
  const Failure* failure = diagnosis.failure();
  if (failure != nullptr && failure->note.call.free_after_bytes != kUnknownBytes &&
      diagnosis.cause() != Cause::DeviceFault) {
    asides.emplace_back("the context was sound");
  }
  const format::Host& host = process.header.host;
  const bool limited =
      host.cgroup_limit_bytes < host.total_bytes && host.cgroup_used_bytes != kUnknownBytes;
  const uint64_t limit = limited ? host.cgroup_limit_bytes : host.total_bytes;
  if (limit != kUnknownBytes && limit != 0 && diagnosis.cause() != Cause::HostMemoryKill) {
    asides.push_back(
        fmt::format("host memory was {} of {}",
                    size_text(limited ? host.cgroup_used_bytes : less(limit, host.available_bytes)),
                    size_text(limit)));
  }
  return asides.empty() ? text : text + " " + capitalized(join(asides, "; ")) + ".";
}

void blame(Judgement& judgement, Diagnosis diagnosis, Symbols& symbols) {
  judgement.verdict = explain(*judgement.run, diagnosis, symbols);
  judgement.verdict.add(circumstances(*judgement.run, diagnosis));
  if (judgement.verdict.cause == Cause::LibraryOutOfMemory) {
    const Failure* failure = diagnosis.failure();
    judgement.advice =
        advise(*judgement.run,
               failure != nullptr ? failing_library(*diagnosis.process, *failure) : Library::Driver,
               failure != nullptr ? failure->note.requested_bytes : 0);
  }
  judgement.witnesses = {diagnosis.process};
  judgement.diagnosis = std::move(diagnosis);
  if (judgement.verdict.cause == Cause::Killed) share_the_kill(judgement);
  const std::vector<int>& missing = judgement.run->missing_ranks;
  if (missing.empty() || judgement.fates.at(judgement.witnesses[0]).role != Role::Passive) return;
  Finding& verdict = judgement.verdict;
  if (verdict.cause == Cause::Killed) {
    return verdict.add(capitalized(ranks_text(missing)) +
                       " left no dump here, and may have failed first.");
  }
  verdict.summary = fmt::format("{} lost a peer, and {} left no dump here",
                                short_name(*judgement.witnesses[0]), ranks_text(missing));
  verdict.process = nullptr;
  verdict.rank = missing.size() == 1 ? std::optional(missing[0]) : std::nullopt;
  verdict.remedy = fmt::format(
      "look at the output and the host of {}, and report again with its dump if there is one.",
      ranks_text(missing));
}

void blame_hang(Judgement& judgement, const Hang& hang, Symbols& symbols) {
  judgement.verdict = explain_hang(*judgement.run, hang, judgement.fates, symbols);
  const Processes absent = absent_processes(hang);
  if (!absent.empty()) judgement.witnesses.push_back(absent[0]);
  judgement.witnesses.push_back(hang.roots[0].first().process);
}

}  // namespace

Judgement judge_run(const Run& run, Symbols& symbols) {
  Judgement judgement;
  judgement.run = &run;
  judgement.groups = line_up(run);
  judgement.fates = find_fates(run, judgement.groups, symbols);
  judgement.advice = advise(run);

  const std::optional<Hang> hang = find_hang(run, judgement.groups, judgement.fates);
  std::optional<Diagnosis> first;
  if (hang) {
    first = cause_of_hang(judgement, *hang, symbols);
  } else {
    for (const Role role : {Role::Own, Role::Passive, Role::Follower}) {
      const Fate* fate = earliest(judgement, role);
      if (!first && fate != nullptr) first = fate->diagnosis;
    }
    // Ranks that are slow to obey SIGTERM get SIGKILL, and others fail as their peers leave.
    const Fate* ended = earliest(judgement, Role::Passive);
    if (first && ended != nullptr && ended->diagnosis->death.termination &&
        ended->order() + heartbeat_gap(*first->process) + 1 <
            first->process->shared_time(first->death.onset)) {
      first = ended->diagnosis;
    }
    if (!first) first = never_reached_a_gpu(run, symbols);
  }
  for (const Mismatch& mismatch : find_mismatches(judgement.groups)) {
    const bool too_late =
        first && first->process->shared_time(first->death.onset) + heartbeat_gap(*first->process) <
                     mismatch.time;
    const bool after_the_hang = hang && hang->gave_up && *hang->gave_up < mismatch.time;
    if (mismatch.survived || too_late || after_the_hang || (!first && !hang)) continue;
    judgement.verdict = explain_mismatch(mismatch, symbols);
    judgement.witnesses = {mismatch.sides[1].processes[0], mismatch.sides[0].processes[0]};
    return judgement;
  }
  if (first) {
    blame(judgement, std::move(*first), symbols);
  } else if (hang) {
    blame_hang(judgement, *hang, symbols);
  } else {
    judgement.verdict = explain_health(run, judgement.advice, symbols);
  }
  return judgement;
}

}  // namespace cuguard::tool
