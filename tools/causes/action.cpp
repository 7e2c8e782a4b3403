#include "causes/action.h"

#include <algorithm>

#include "cuguard/settings.h"

namespace cuguard::tool {
namespace {

/// The code, the card or chance can be behind these. Only how they recur tells which.
constexpr std::array kAmbiguousCauses = {KernelStall::kCause, HostStall::kCause, RankAbsent::kCause,
                                         NativeCrash::kCause, kUnknown};

const Diagnosis* diagnosis_in(const Conclusion& conclusion) {
  return std::visit(
      [](const auto& evidence) -> const Diagnosis* {
        if constexpr (requires { evidence.diagnosis; }) return &evidence.diagnosis;
        return nullptr;
      },
      conclusion.evidence);
}

template <typename Evidence>
const Evidence* evidence_in(const Conclusion& conclusion) {
  const Diagnosis* diagnosis = diagnosis_in(conclusion);
  return diagnosis != nullptr ? diagnosis->as<Evidence>() : nullptr;
}

/// Null unless one process is to blame.
const Device* blamed_card(const Conclusion& conclusion) {
  const Process* process = conclusion.blame.process;
  if (process == nullptr) return nullptr;
  const Device* card = nullptr;
  const Diagnosis* diagnosis = diagnosis_in(conclusion);
  if (const auto* stall = std::get_if<KernelStall>(&conclusion.evidence)) {
    card = stall->health.device;
  } else if (const auto* fault = evidence_in<DeviceFault>(conclusion)) {
    card = fault->health.device;
  } else if (diagnosis != nullptr && diagnosis->failure() != nullptr) {
    card = device_of(*process, diagnosis->failure()->note.call);
  }
  return card == nullptr && process->devices.size() == 1 ? process->devices.data() : card;
}

std::vector<Exclusion> blamed_place(const Conclusion& conclusion) {
  const Process* process = conclusion.blame.process;
  if (process == nullptr) return {};
  const Device* card = blamed_card(conclusion);
  return {{process->host, card != nullptr ? card->uuid : ""}};
}

std::string line_key(const Site& site) {
  if (const auto& frame = site.python) {
    return std::string(base_name(frame->file)) + ":" + std::to_string(frame->line) + ":" +
           frame->function;
  }
  // Without its module, an address differs from one process to the next.
  if (!site.native || site.native->module == nullptr) return {};
  return std::string(module_name(*site.native)) + "+" +
         std::to_string(site.native->address - site.native->module->note.bias);
}

std::optional<uint64_t> curing_reserve(const Conclusion& conclusion, const Run& run) {
  if (const auto* refused = evidence_in<ReserveRefused>(conclusion))
    return std::min(refused->largest_reserve, refused->shortage.advice(run).reserve);
  const auto* starved = evidence_in<LibraryOutOfMemory>(conclusion);
  if (starved == nullptr) return std::nullopt;
  const uint64_t advised = starved->shortage.advice(run).reserve;
  return advised != 0 ? advised : Settings().reserve_bytes;
}

std::string curing_setting(const Conclusion& conclusion) {
  const auto* shortage = evidence_in<ApplicationOutOfMemory>(conclusion);
  if (shortage == nullptr) return {};
  return std::visit(
      [](const auto& reason) -> std::string {
        if constexpr (requires { reason.setting; }) return reason.setting;
        return {};
      },
      shortage->overuse.reason);
}

/// Empty unless the driver worked on another host of the run.
std::vector<Exclusion> hosts_without_a_driver(const Conclusion& conclusion,
                                              const Analysis& analysis) {
  const auto found_none = [&](const Process* each) {
    const Diagnosis* diagnosis = analysis.diagnosis_of(*each);
    return each == conclusion.blame.process ||
           (diagnosis != nullptr && diagnosis->is<DriverUnusable>());
  };
  const auto has_a_card = [](const Process* each) { return !each->devices.empty(); };
  std::vector<Exclusion> broken;
  bool worked_elsewhere = false;
  for (const auto& [host, processes] : analysis.run->hosts) {
    if (std::ranges::any_of(processes, found_none)) {
      broken.push_back({.host = host});
    } else if (std::ranges::any_of(processes, has_a_card)) {
      worked_elsewhere = true;
    }
  }
  if (!worked_elsewhere) broken.clear();
  return broken;
}

Decision exclude_or_stop(std::vector<Exclusion> places) {
  if (places.empty()) return {.action = Action::Stop};
  return {.action = Action::Exclude, .exclude = std::move(places)};
}

/// For a verdict that is proven, and the first of its kind.
Decision usual_answer(const Conclusion& conclusion, const Analysis& analysis) {
  const Cause cause = conclusion.cause;
  const std::string_view detail = conclusion.detail;
  if (!is_failure(cause) || (cause == Killed::kCause && detail == "cancelled")) return {};
  if (cause == Killed::kCause || cause == TransportStall::kCause ||
      std::ranges::count(kAmbiguousCauses, cause) != 0 ||
      (cause == DeviceFault::kCause && detail.empty()) ||
      (cause == ApplicationError::kCause && detail == "storage")) {
    return {.action = Action::Retry};
  }
  if (const auto reserve = curing_reserve(conclusion, *analysis.run))
    return {.action = Action::RetryWith, .reserve = reserve};
  if (std::string setting = curing_setting(conclusion); !setting.empty())
    return {.action = Action::RetryWith, .setting = std::move(setting)};
  if (cause == DriverUnusable::kCause)
    return exclude_or_stop(hosts_without_a_driver(conclusion, analysis));
  const auto* others = evidence_in<OtherProcessMemory>(conclusion);
  if ((cause == DeviceFault::kCause && detail == "hardware") ||
      (others != nullptr && others->holder == nullptr)) {
    return exclude_or_stop(blamed_place(conclusion));
  }
  return {.action = Action::Stop};
}

bool is_alike(const Occurrence& one, const Occurrence& other) {
  return one.cause == other.cause && one.detail == other.detail && one.starved == other.starved;
}

/// Whether the reserve that was advised for this very failure has since failed a run. That run may
/// have failed the other way: a job can need more than any reserve leaves, and starve with less.
bool advice_was_tried(const Occurrence& own, std::span<const Occurrence> earlier) {
  const auto follows = [](const Occurrence& run, const Occurrence& advice) {
    if (run.cause != LibraryOutOfMemory::kCause && run.cause != ReserveRefused::kCause)
      return false;
    return advice.cause == ReserveRefused::kCause ? run.reserve <= advice.advised_reserve
                                                  : run.reserve >= advice.advised_reserve;
  };
  for (auto advice = earlier.begin(); advice != earlier.end(); ++advice) {
    if (!is_alike(*advice, own) || advice->line != own.line) continue;
    if (follows(own, *advice) || std::any_of(advice + 1, earlier.end(), [&](const Occurrence& run) {
          return run.cause != own.cause && follows(run, *advice);
        })) {
      return true;
    }
  }
  return own.reserve == own.advised_reserve;
}

}  // namespace

Occurrence occurrence_of(const Conclusion& conclusion, const Analysis& analysis) {
  const Run& run = *analysis.run;
  Occurrence found{.start_unix_ns = UINT64_MAX,
                   .cause = std::string(conclusion.cause),
                   .detail = std::string(conclusion.detail),
                   .line = line_key(conclusion.blame.site),
                   .reserve = analysis.advice.current_reserve,
                   .advised_reserve = curing_reserve(conclusion, run).value_or(0)};
  for (const Process* process : run.processes)
    found.start_unix_ns = std::min(found.start_unix_ns, process->header.start_unix_ns);
  if (const Process* process = conclusion.blame.process) {
    found.host = process->host;
    if (const Device* card = blamed_card(conclusion)) found.card = card_key(*process, *card);
  }
  if (const auto* starved = evidence_in<LibraryOutOfMemory>(conclusion))
    found.starved = library_info(starved->shortage.starved).name;
  return found;
}

Decision decide(const Conclusion& conclusion, const Analysis& analysis,
                std::span<const Occurrence> earlier) {
  using enum Decision::Reason;
  Decision decision = usual_answer(conclusion, analysis);
  const Occurrence own = occurrence_of(conclusion, analysis);
  const auto came_before = [&](auto fits) {
    return std::ranges::any_of(
        earlier, [&](const Occurrence& each) { return is_alike(each, own) && fits(each); });
  };
  const auto at_this_line = [&](const Occurrence& each) { return each.line == own.line; };

  if (std::ranges::count(kAmbiguousCauses, conclusion.cause) != 0 && !own.line.empty()) {
    if (came_before(at_this_line)) return {.action = Action::Stop, .reason = Recurred};
    if (!own.card.empty() && came_before([&](const Occurrence& each) {
          return each.card == own.card && !each.line.empty();
        })) {
      return {.action = Action::Exclude, .reason = SameCard, .exclude = blamed_place(conclusion)};
    }
  }
  if (decision.action == Action::None || decision.action == Action::Retry) return decision;
  if (conclusion.confidence != Confidence::Proven) {
    const auto in_this_place = [&](const Occurrence& each) {
      return each.host == own.host && each.card == own.card;
    };
    if (!(decision.action == Action::Exclude ? came_before(in_this_place)
                                             : came_before(at_this_line))) {
      return {.action = Action::Retry, .reason = Unproven};
    }
    decision.reason = Recurred;
  }
  if (decision.reserve && advice_was_tried(own, earlier))
    return {.action = Action::Stop, .reason = AdviceFailed};
  return decision;
}

}  // namespace cuguard::tool
