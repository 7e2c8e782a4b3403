#include "render/action.h"

#include <fmt/core.h>

#include "model/advice.h"
#include "render/words.h"

namespace cuguard::tool {
namespace {

using Reason = Decision::Reason;

std::string exclusions_text(const Decision& decision) {
  constexpr size_t kMostNamed = 4;
  Lines places;
  for (const Exclusion& each : decision.exclude) {
    const std::string& machine = each.node.empty() ? each.host : each.node;
    places.push_back(each.gpu_uuid.empty() ? machine : each.gpu_uuid + " on " + machine);
  }
  return join(places, ", ", kMostNamed);
}

std::string_view why_retry(Reason reason, Cause cause) {
  if (reason == Reason::Unproven) return "The cause is only likely, and has not recurred";
  if (reason == Reason::Outlived)
    return "The job went on after this failure, and ended another way";
  if (reason == Reason::GotFurther)
    return "It failed at this line before, but got further this time";
  if (reason == Reason::Known) return "The table of known errors says so";
  if (cause == DeviceFault::kCause)
    return "Sound code can fault on a broken card, so only the same launch's second fault says "
           "stop";
  return cause == Killed::kCause ? "It was ended from outside"
                                 : "Nothing shows that a restart would fail again";
}

std::string_view why_exclude(Reason reason, Cause cause) {
  if (reason == Reason::SameCard)
    return "This program has failed on that card before, at another line";
  if (reason == Reason::Recurred) return "An earlier run failed there in the same way";
  if (reason == Reason::Known) return "The table of known errors says so";
  if (cause == DriverUnusable::kCause) return "CUDA starts on the job's other hosts";
  return cause == OtherProcessMemory::kCause ? "A process from outside the job fills that card"
                                             : "That card shows signs of a hardware fault";
}

std::string_view why_stop(Reason reason) {
  if (reason == Reason::SeveralCards)
    return "The same instruction has faulted on several cards, so the code is at fault";
  if (reason == Reason::AdviceFailed) return "It has failed with the advised reserve too";
  if (reason == Reason::Recurred)
    return "The attempt before failed in the same way, and this one got no further";
  return "A restart would fail in the same way until that is mended";
}

std::string action_sentences(const Decision& decision, Cause cause) {
  const Reason reason = decision.reason;
  switch (decision.action) {
    case Action::None:
      if (reason == Reason::Survived) return "The job went on after this, and did not fail again";
      if (reason == Reason::Known) return "The table of known errors says to leave it";
      return cause == Killed::kCause ? "The job was cancelled, so do not restart it"
                                     : "Nothing calls for a restart";
    case Action::Retry:
      return fmt::format("Restart it. {}", why_retry(reason, cause));
    case Action::RetryWith: {
      Lines settings;
      for (const auto& [name, value] : decision.variables)
        settings.push_back(shell_setting(fmt::format("{}={}", name, value)));
      return "Restart the job with " + join(settings, " ");
    }
    case Action::Exclude:
      return fmt::format("Restart the job without {}. {}", exclusions_text(decision),
                         why_exclude(reason, cause));
    case Action::Stop:
      break;
  }
  return fmt::format("Do not restart the job as it is. {}", why_stop(reason));
}

}  // namespace

std::string action_text(const Decision& decision, Cause cause) {
  return fmt::format("{}. {}.", action_id(decision.action), action_sentences(decision, cause));
}

}  // namespace cuguard::tool
