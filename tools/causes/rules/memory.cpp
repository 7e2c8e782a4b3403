// A lack of GPU memory, by who held it; and of pinned memory.
#include <algorithm>
#include <cstdlib>

#include "causes/process_rules.h"
#include "cuguard/settings.h"

namespace cuguard::tool {
namespace {

constexpr Topics kLedger = {Topic::Failures, Topic::Memory};
/// A desktop or a monitor holds a little of many a card, and is not why it is full. Others are
/// blamed from this share of the card, or from more than this process and kLeastForOthers.
constexpr uint64_t kOthersShare = 8;
constexpr uint64_t kLeastForOthers = kGiB;
/// A rank on the wrong card holds at least a context's worth.
constexpr uint64_t kLeastForStrays = 64 * kMiB;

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

/// The job's own processes on the card that are no ranks: how many, and what they hold.
std::pair<size_t, uint64_t> workers_on(const Ledger& ledger) {
  std::pair<size_t, uint64_t> result{};
  for (const Neighbour& each : ledger.neighbours) {
    if (each.process == nullptr || (each.process->rank && !each.process->is_helper) ||
        each.process->parent == nullptr || each.process->parent->devices.empty())
      continue;
    ++result.first;
    if (each.bytes != kUnknownBytes) result.second += each.bytes;
  }
  return result;
}

bool others_hold_it(const Case& c, const Shortage& shortage) {
  // It had no room for a context, unless its ledger is merely lost.
  if (!shortage.ledger)
    return !shortage.by_application() && c.coverage.sees(c.process, {Topic::Memory});
  const Ledger& ledger = *shortage.ledger;
  if (ledger.others < shortage.missing()) return false;
  if (shortage.by_application() && c.failure == nullptr) return false;
  return ledger.others >=
             std::min(std::max(ledger.own(), kLeastForOthers), ledger.total / kOthersShare) ||
         strays_on(c, ledger).second >= std::max(shortage.missing(), kLeastForStrays) ||
         workers_on(ledger).second >= std::max(shortage.missing(), kLeastForOthers);
}

std::optional<Shortage> refused_request(const Case& c) {
  if ((c.call().flags & format::kRefused) == 0) return std::nullopt;
  const auto shortage = find_shortage(c);
  const bool fitted =
      shortage && (!shortage->ledger ||
                   shortage->requested <= std::max(shortage->available, c.call().free_bytes));
  return fitted ? shortage : std::nullopt;
}

/// XLA answers the refusal of its arena by taking a smaller one, and runs out inside that later.
std::optional<Shortage> refused_arena(const Case& c) {
  auto shortage = c.exception_shows("arena-exhausted"_sign) ? find_shortage(c) : std::nullopt;
  if (!shortage || !shortage->ledger) return std::nullopt;
  const uint64_t arena = shortage->ledger->application;
  for (const Failure& each : c.process.failures) {
    const Call& call = each.note.call;
    const uint64_t wanted = each.note.requested_bytes;
    if ((call.flags & format::kRefused) == 0 || call.device != shortage->ledger->device->ordinal ||
        wanted <= std::max(arena, shortage->requested) || wanted > call.free_bytes)
      continue;
    shortage->shown = shortage->requested > arena;
    shortage->requested = wanted;
    shortage->available = call.free_bytes;
    return shortage;
  }
  return std::nullopt;
}

std::string reserve_setting(uint64_t bytes) { return "CUGUARD_RESERVE=" + setting_text(bytes); }

}  // namespace

std::optional<ProcessCandidate> pinned_memory(const Case& c) {
  if (c.failure == nullptr || c.crashed_in_call() || !c.is_host_allocation()) return std::nullopt;
  if (c.has_cuda_status({kAlreadyRegistered}) || find_shortage(c)) return std::nullopt;
  const std::string limit(c.process.fact(format::fact::kMemlockLimit));
  PinnedMemory pinned;
  if (!limit.empty())
    pinned.locked_limit =
        limit == "unlimited" ? kUnknownBytes : std::strtoull(limit.c_str(), nullptr, 10);
  return candidate(c, pinned, kLedger);
}

std::optional<ProcessCandidate> reserve_refused(const Case& c) {
  const auto shortage = c.failure != nullptr ? refused_request(c) : refused_arena(c);
  if (!shortage) return std::nullopt;
  const uint64_t slack = less(shortage->available, shortage->requested);
  // A round number where there is room for one, else the driver's granularity.
  constexpr uint64_t kRound = 64 * kMiB;
  constexpr uint64_t kGranule = 2 * kMiB;
  const uint64_t step = slack >= 2 * kRound ? kRound : kGranule;
  const uint64_t largest = slack / step * step;
  auto found = candidate(c, ReserveRefused{*shortage, slack, largest}, kLedger, !shortage->shown);
  found.retry_with = reserve_setting(std::min(largest, shortage->advice(c.run).reserve));
  return found;
}

std::optional<ProcessCandidate> other_process_memory(const Case& c) {
  const auto shortage = find_shortage(c);
  if (!shortage || !others_hold_it(c, *shortage)) return std::nullopt;
  const auto& ledger = shortage->ledger;
  const Process* stray = ledger ? strays_on(c, *ledger).first : nullptr;
  const Process* largest =
      ledger && !ledger->neighbours.empty() ? ledger->neighbours[0].process : nullptr;
  const bool by_stray = largest != nullptr && stray != nullptr;
  const Process* holder = by_stray ? stray : largest;
  const size_t workers = holder != nullptr && !by_stray ? workers_on(*ledger).first : 0;
  auto found = candidate(c, OtherProcessMemory{*shortage, holder, by_stray, workers}, kLedger,
                         !shortage->shown || !ledger || ledger->others_inferred);
  found.blame.rank = holder != nullptr ? holder->rank : std::nullopt;
  return found;
}

std::optional<ProcessCandidate> fft_plan_growth(const Case& c) {
  const auto shortage = find_shortage(c);
  if (!shortage || !shortage->ledger) return std::nullopt;
  // Plans that fit the default reserve are what it is there for.
  const uint64_t plans = shortage->ledger->plans;
  if (plans <= Settings().reserve_bytes || plans < shortage->missing()) return std::nullopt;
  return candidate(c, FftPlanGrowth{*shortage}, kLedger, !shortage->shown);
}

std::optional<ProcessCandidate> application_out_of_memory(const Case& c) {
  const auto shortage = find_shortage(c);
  if (!shortage || !shortage->by_application()) return std::nullopt;
  const ApplicationOutOfMemory evidence{
      .shortage = *shortage,
      .refused_by_framework = c.failure == nullptr && c.coverage.sees(c.process, {Topic::Failures}),
      .exceeds_the_card = (shortage->ledger && shortage->requested > shortage->ledger->total) ||
                          c.exception_shows("absurd-size"_sign),
      .overuse = c.exception_shows("absurd-size"_sign) ? Overuse() : find_overuse(c, *shortage)};
  const Leak* leak = std::get_if<Leak>(&evidence.overuse.reason);
  auto found = candidate(c, evidence, kLedger, leak != nullptr && leak->inferred);
  found.detail = evidence.overuse.detail();
  found.retry_with = evidence.overuse.setting();
  if (const auto* growing = std::get_if<GrowingRequest>(&evidence.overuse.reason);
      growing != nullptr && growing->request.python_stack != 0)
    found.blame.site = site_of(c.record.stack(0, growing->request.python_stack).python);
  // A leak dies at whichever line comes next.
  if (leak != nullptr)
    found.blame.site = site_of(c.record.stack(0, leak->kept.python_stack).python);
  return found;
}

// When the card has been filled like this, the reserve or a neighbour is only the last straw.
std::optional<ProcessCandidate> card_overrun(const Case& c) {
  auto found = application_out_of_memory(c);
  const bool overran =
      found && (found->detail == Leak::kDetail || found->detail == GrowingRequest::kDetail ||
                found->detail == GrowingPeak::kDetail || found->detail == OtherFramework::kDetail);
  return overran ? found : std::nullopt;
}

std::optional<ProcessCandidate> library_out_of_memory(const Case& c) {
  const auto shortage = find_shortage(c);
  if (!shortage) return std::nullopt;
  using enum format::RescueOutcome;
  const Rescue* rescue = shortage->rescue;
  const LibraryOutOfMemory evidence{
      .shortage = *shortage,
      .nothing_cached = rescue != nullptr &&
                        (rescue->note.outcome == FreedNothing || rescue->note.outcome == Paused),
      .rescue_would_help = !c.process.has_flag(format::kRescueEnabled) &&
                           !c.process.fact(format::fact::kPython).empty()};
  auto found = candidate(c, evidence, kLedger, !shortage->shown);
  if (const uint64_t reserve = shortage->advice(c.run).reserve) {
    found.retry_with = reserve_setting(reserve);
  } else {
    found.grounds = shortage->ledger && shortage->ledger->others == 0 ? Grounds::CodeFault
                                                                      : Grounds::Unexplained;
  }
  // Without its ledger, nothing says whether this process or another held the card.
  if (!shortage->ledger) found.needs = {Topic::Memory};
  return found;
}

}  // namespace cuguard::tool
