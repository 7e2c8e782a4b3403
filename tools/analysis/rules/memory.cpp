#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "analysis/advice.h"
#include "analysis/rules/shortage.h"
#include "cuguard/settings.h"

namespace cuguard::tool {
namespace {

/// A living process's file can change between fits() and explain().
Shortage shortage_of(const Case& c) { return find_shortage(c).value_or(Shortage()); }

std::string who_starved(const Case& c, const Shortage& shortage) {
  if (shortage.by_application) return "the application";
  return std::string(library_name(c.failure != nullptr ? c.library() : Library::Driver));
}

const Rescue* rescue_tried(const Case& c) {
  if (c.failure == nullptr) return nullptr;
  const Rescue* found = nullptr;
  for (const Rescue& rescue : c.process.rescues) {
    const bool during =
        rescue.time + 1 >= seconds(c.call().time) && rescue.time <= c.failure->time + 1;
    const bool telling = found == nullptr || rescue.note.outcome != format::RescueOutcome::Paused;
    if (during && telling && rescue.note.outcome != format::RescueOutcome::Rescued) found = &rescue;
  }
  return found;
}

Finding memory_finding(const Case& c, const Shortage& shortage, std::string summary) {
  Finding finding = c.finding(std::move(summary));
  if (shortage.ledger) finding.add(ledger_text(*shortage.ledger));
  if (const Rescue* rescue = rescue_tried(c))
    finding.add("The rescue " + rescue_text(*rescue) + ".");
  return finding;
}

Advice advice_for(const Case& c, const Shortage& shortage) {
  if (shortage.by_application) return advise(c.run);
  return advise(c.run, c.failure != nullptr ? c.library() : Library::Driver, shortage.requested);
}

/// "PyTorch took most at model.py:12 in forward (8 GiB in 3 blocks)."
std::string largest_site(const Case& c, const Ledger& ledger, format::HolderKind kind) {
  for (const format::Site& site : c.record.sites()) {
    if (site.kind != kind || site.device != ledger.device->ordinal) continue;
    const std::string place =
        site_text(c.record.stack(site.native_stack, site.python_stack), c.symbols, 2);
    if (place.empty()) break;
    const bool plans = kind == format::HolderKind::FftPlans;
    return fmt::format("The largest share, {} in {}, was {} at {}", size_text(site.bytes),
                       counted(site.count, plans ? "plan" : "block"), plans ? "made" : "allocated",
                       place);
  }
  return {};
}

/// The largest of the neighbours that are ranks on the wrong GPU, and what all of those hold.
std::pair<const Process*, uint64_t> strays_on(const Case& c, const Ledger& ledger) {
  std::pair<const Process*, uint64_t> result{};
  for (const Neighbour& neighbour : ledger.neighbours) {
    for (const CardUser& user : c.run.users(c.process, *ledger.device)) {
      if (user.process != neighbour.process || !is_stray(c.run, user)) continue;
      if (result.first == nullptr) result.first = user.process;
      if (neighbour.bytes != kUnknownBytes) result.second += neighbour.bytes;
    }
  }
  return result;
}

bool others_hold_it(const Case& c) {
  const auto shortage = find_shortage(c);
  if (!shortage) return false;
  if (!shortage->ledger) return !shortage->by_application;
  const Ledger& ledger = *shortage->ledger;
  if (ledger.others < shortage->missing()) return false;
  if (shortage->by_application && c.failure == nullptr) return false;
  // A desktop or a monitor holds a little of many a card, and is not why it is full.
  return ledger.others >= std::min(std::max(ledger.own(), kGiB), ledger.total / 8) ||
         strays_on(c, ledger).second >= std::max(shortage->missing(), 64 * kMiB);
}

Finding explain_others(const Case& c) {
  const Shortage shortage = shortage_of(c);
  Finding finding = memory_finding(
      c, shortage,
      fmt::format("other processes held the GPU memory that {} needed", who_starved(c, shortage)));
  finding.rank.reset();
  finding.remedy =
      "find them with nvidia-smi and stop them, or give this job another GPU with "
      "CUDA_VISIBLE_DEVICES.";
  if (!shortage.ledger) {
    finding.add("This process held nothing yet: the card had no room for its context.");
    return finding;
  }
  const Ledger& ledger = *shortage.ledger;
  Lines holders;
  for (const Neighbour& each : ledger.neighbours) {
    const std::string name =
        each.process != nullptr ? full_name(*each.process) : fmt::format("pid {}", each.pid);
    holders.push_back(fmt::format("{} with {}", name, size_text(each.bytes)));
  }
  if (!holders.empty()) finding.add("Also on this card: " + join(holders, ", ", 4) + ".");
  if (ledger.others_inferred || ledger.visibility == format::Visibility::Hidden) {
    finding.add(ledger.others_inferred ? "NVML does not show them from here: their share is what "
                                         "this process cannot account for."
                                       : "A container renumbers or hides processes: run nvidia-smi "
                                         "on the host for their pids.");
  }
  const Process* stray = strays_on(c, ledger).first;
  const Process* largest = ledger.neighbours.empty() ? nullptr : ledger.neighbours[0].process;
  const Process* culprit = largest != nullptr && stray != nullptr ? stray : largest;
  if (culprit == nullptr) {
    if (!holders.empty() && ledger.visibility == format::Visibility::Clear) {
      finding.remedy =
          fmt::format("stop pid {}, or give this job another GPU with CUDA_VISIBLE_DEVICES.",
                      ledger.neighbours[0].pid);
    }
    return finding;
  }
  finding.rank = culprit->rank;
  finding.summary = fmt::format("{} held the GPU memory that {} needed", short_name(*culprit),
                                who_starved(c, shortage));
  finding.remedy =
      "give each process a GPU of its own: select it before the first CUDA call, as with "
      "torch.cuda.set_device(local_rank).";
  if (culprit != stray && !shortage.by_application) {
    finding.remedy +=
        " If they must share this one, " + reserve_remedy(advice_for(c, shortage)) + ".";
  }
  return finding;
}

bool plans_hold_it(const Case& c) {
  const auto shortage = find_shortage(c);
  return shortage && shortage->ledger && shortage->ledger->plans > Settings().reserve_bytes &&
         shortage->ledger->plans >= shortage->missing();
}

Finding explain_plans(const Case& c) {
  const Shortage shortage = shortage_of(c);
  const Ledger ledger = shortage.ledger.value_or(Ledger());
  Finding finding = memory_finding(
      c, shortage,
      fmt::format("{} had grown to {}, and the GPU was full",
                  counted(ledger.live_plans, "live FFT plan"), size_text(ledger.plans)));
  finding.add(largest_site(c, ledger, format::HolderKind::FftPlans));
  finding.remedy =
      "destroy plans after use (cufftDestroy), or cap the plan cache, as with "
      "torch.backends.cuda.cufft_plan_cache.max_size = 32. Padding inputs to a few lengths also "
      "helps.";
  return finding;
}

bool reserve_stood_in_the_way(const Case& c) {
  if (c.failure == nullptr || (c.call().flags & format::kRefused) == 0) return false;
  const auto shortage = find_shortage(c);
  return shortage && (!shortage->ledger ||
                      shortage->requested <= std::max(shortage->available, c.call().free_bytes));
}

Finding explain_refusal(const Case& c) {
  const Shortage shortage = shortage_of(c);
  const Advice advice = advise(c.run);
  Finding finding = memory_finding(
      c, shortage,
      fmt::format("an allocation of {} would have fitted, but cuguard's reserve refused it",
                  size_text(shortage.requested)));
  const uint64_t slack = less(shortage.available, shortage.requested);
  const uint64_t step = slack >= 128 * kMiB ? 64 * kMiB : 2 * kMiB;
  const uint64_t most = slack / step * step;
  finding.add(fmt::format("It would have left {} free, and the reserve is {}.", size_text(slack),
                          size_text(advice.current_reserve)));
  finding.remedy = fmt::format("set CUGUARD_RESERVE={} (it was {}).",
                               setting_text(std::min(most, advice.reserve)),
                               setting_text(advice.current_reserve));
  finding.remedy +=
      most > advice.reserve
          ? fmt::format(" Any value up to {} lets this allocation through.", setting_text(most))
          : " The job is at the card's limit, so a smaller batch is safer.";
  return finding;
}

bool application_went_short(const Case& c) {
  const auto shortage = find_shortage(c);
  return shortage && shortage->by_application;
}

Finding explain_application(const Case& c) {
  const Shortage shortage = shortage_of(c);
  const std::string size = shortage.requested != 0 ? " of " + size_text(shortage.requested) : "";
  Finding finding = memory_finding(
      c, shortage, fmt::format("the application's own allocation{} did not fit on the GPU", size));
  finding.remedy =
      "use less GPU memory: a smaller batch, activation checkpointing or lower precision.";
  if (c.failure == nullptr)
    finding.add(
        "The framework refused it without asking the driver: it was past a limit of its own.");
  const bool absurd = shortage.ledger && shortage.requested > shortage.ledger->total;
  if (absurd || c.exception_mentions({"more than 1eb"})) {
    finding.remedy =
        "check how that line computes its size: it asks for more than the whole card, so no "
        "setting helps.";
  } else if (shortage.ledger) {
    finding.add(largest_site(c, *shortage.ledger, format::HolderKind::Application));
  }
  return finding;
}

Finding explain_library(const Case& c) {
  const Shortage shortage = shortage_of(c);
  Finding finding = memory_finding(
      c, shortage, who_starved(c, shortage) + " had no GPU memory left to work with");
  if (c.failure == nullptr && c.death.crash && c.exception() == nullptr) {
    finding.evidence.insert(finding.evidence.begin(), signal_name(c.death.crash->note.signal) +
                                                          " inside one of NVIDIA's libraries");
  }
  const std::string reserve = reserve_remedy(advice_for(c, shortage));
  const Rescue* rescue = rescue_tried(c);
  const bool nothing_cached =
      rescue != nullptr && (rescue->note.outcome == format::RescueOutcome::FreedNothing ||
                            rescue->note.outcome == format::RescueOutcome::Paused);
  finding.remedy = reserve + ".";
  if (nothing_cached) {
    finding.remedy =
        "the job's live data fills the card, so use a smaller batch; and " + reserve + ".";
  } else if (!c.process.has_flag(format::kRescueEnabled) &&
             !c.process.fact(format::fact::kPython).empty()) {
    finding.remedy +=
        " With CUGUARD_RESCUE=on, idle cache is also given back when a library needs it.";
  }
  return finding;
}

bool pinning_failed(const Case& c) {
  if (c.failure == nullptr || c.crashed_in_call() || !is_host_allocation(c)) return false;
  constexpr int kAlreadyRegistered = 712;
  return !c.has_cuda_status({kAlreadyRegistered}) && !find_shortage(c);
}

Finding explain_pinning(const Case& c) {
  Finding finding = c.finding("pinned host memory could not be had");
  const std::string_view limit = c.process.fact(format::fact::kMemlockLimit);
  const bool limited = !limit.empty() && limit != "unlimited";
  const format::Host& host = c.process.header.host;
  Lines limits;
  if (!limit.empty()) {
    limits.push_back("the locked-memory limit (ulimit -l) was " +
                     (limited ? size_text(std::strtoull(std::string(limit).c_str(), nullptr, 10))
                              : "unlimited"));
  }
  if (host.available_bytes != kUnknownBytes)
    limits.push_back("the host had " + size_text(host.available_bytes) + " available");
  if (host.cgroup_limit_bytes != kUnknownBytes) {
    limits.push_back(fmt::format("the cgroup used {} of {}", size_text(host.cgroup_used_bytes),
                                 size_text(host.cgroup_limit_bytes)));
  }
  if (!limits.empty()) finding.add(capitalized(join(limits, "; ")) + ".");
  finding.add(memory_aside(c));
  finding.remedy =
      "pin less at once (pin_memory=False, fewer loader workers), or give the job more host "
      "memory.";
  if (limited)
    finding.remedy +=
        " Lift the locked-memory limit too: ulimit -l unlimited, or --ulimit memlock=-1 for "
        "Docker.";
  return finding;
}

}  // namespace

const Rule kPinnedMemory = {Cause::PinnedMemory, pinning_failed, explain_pinning};
const Rule kReserveRefused = {Cause::ReserveRefused, reserve_stood_in_the_way, explain_refusal};
const Rule kOtherProcessMemory = {Cause::OtherProcessMemory, others_hold_it, explain_others};
const Rule kFftPlanGrowth = {Cause::FftPlanGrowth, plans_hold_it, explain_plans};
const Rule kApplicationOutOfMemory = {Cause::ApplicationOutOfMemory, application_went_short,
                                      explain_application};
const Rule kLibraryOutOfMemory = {Cause::LibraryOutOfMemory,
                                  [](const Case& c) { return find_shortage(c).has_value(); },
                                  explain_library};

}  // namespace cuguard::tool
