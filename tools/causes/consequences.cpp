#include "causes/consequences.h"

#include <algorithm>

#include "model/group_by.h"

namespace cuguard::tool {
namespace {

/// From this many processes, the stages of a pipeline share a line although their peers differ.
constexpr size_t kLargeRun = 16;
/// A message's end often differs from rank to rank.
constexpr size_t kTellingLength = 90;

Consequence consequence_for(const Judgement& judgement, const Process& process) {
  const Outcome& outcome = judgement.outcomes.at(&process);
  const bool is_cause = judgement.first_failure && judgement.first_failure->process == &process;
  // That a launcher passes the failure on tells nothing.
  if (outcome.role == Outcome::Role::Survived ||
      (judgement.run->launchers.contains(&process) && !is_cause))
    return {};
  Consequence result{.died = process.died()};
  if (!outcome.waits.empty() && !is_cause) {
    result.waited_in = outcome.waits[0];
    result.aborted = result.waited_in->wait->broken && !result.waited_in->wait->broken_by_error;
  }
  if (!outcome.diagnosis) return result;
  const Diagnosis& diagnosis = *judgement.diagnosis_of(process);
  const Failure* failure = diagnosis.failure();
  if (is_cause && failure == nullptr) return {};
  result.exception = diagnosis.death.exception;
  const bool told_by_exception = failure != nullptr &&
                                 failure->note.severity == format::Severity::Denial &&
                                 result.exception != nullptr;
  if (!is_cause && !told_by_exception) result.failure = failure;
  return result;
}

/// What processes that fared alike have in common.
struct Likeness {
  std::string_view operation, failed_function, exception_type;
  uint64_t sequence = 0;
  uint32_t line = 0;
  std::optional<uint64_t> peer;
  std::string file, message;
  bool aborted = false, died = false;
  int status = 0, ending_value = 0;
  State state = State::Running;
  auto operator<=>(const Likeness&) const = default;
};

std::optional<Likeness> likeness_of(const Consequence& each, const Process& process, bool large) {
  if (each.waited_in == nullptr && each.failure == nullptr && each.exception == nullptr &&
      !each.died)
    return std::nullopt;
  Likeness key{.aborted = each.aborted, .died = each.died};
  if (each.waited_in != nullptr) {
    const Wait& wait = *each.waited_in->wait;
    const auto peer = process.argument(wait.calls[0], "peer");
    key.operation = process.function(wait.calls[0].function).name;
    if (!peer || !large) std::tie(key.sequence, key.peer) = std::pair(wait.calls[0].sequence, peer);
    if (const auto& frame = wait.site.python)
      std::tie(key.file, key.line) = std::pair(base_name(frame->file), frame->line);
  }
  if (each.failure != nullptr) {
    key.failed_function = process.function(each.failure->note.call.function).name;
    key.status = each.failure->note.call.status;
  }
  if (each.exception != nullptr) {
    key.exception_type = each.exception->type;
    key.message = each.exception->message.substr(0, kTellingLength);
    std::erase_if(key.message, [](char letter) { return letter >= '0' && letter <= '9'; });
  }
  if (each.died)
    std::tie(key.state, key.ending_value) = std::pair(process.state, process.header.ending_value);
  return key;
}

}  // namespace

std::vector<Consequence> consequences_of(const Judgement& judgement) {
  if (!is_failure(judgement.verdict.cause)) return {};
  const Processes& all = judgement.run->processes;
  const auto key = [&](const Process& process) {
    return likeness_of(consequence_for(judgement, process), process, all.size() >= kLargeRun);
  };
  std::vector<Consequence> result;
  for (Processes& alike : group_by(all, key)) {
    result.push_back(consequence_for(judgement, *alike[0]));
    result.back().processes = std::move(alike);
  }
  return result;
}

}  // namespace cuguard::tool
