#include <fmt/core.h>

#include <algorithm>

#include "analysis/hangs.h"
#include "analysis/judgement.h"

namespace cuguard::tool {
namespace {

/// Without the numbers that differ from rank to rank, so that like messages fall together.
std::string shape_of(std::string text) {
  std::erase_if(text, [](char letter) { return letter >= '0' && letter <= '9'; });
  return text;
}

struct Story {
  std::string wait;
  Lines events;
  std::string ending;
};

Story story_of(const Judgement& judgement, const Process& process) {
  const Fate& fate = judgement.fates.at(&process);
  const bool is_cause = judgement.diagnosis && judgement.diagnosis->process == &process;
  Story story;
  if (!fate.waits.empty() && !is_cause) {
    const Member& member = *fate.waits[0];
    story.wait = wait_text(member);
    if (member.wait->broken && !member.wait->broken_by_error)
      story.events.emplace_back("aborted the communicator");
  }
  if (fate.diagnosis) {
    const Diagnosis& diagnosis = is_cause ? *judgement.diagnosis : *fate.diagnosis;
    const Failure* failure = diagnosis.failure();
    const Exception* exception = diagnosis.death.exception;
    const bool absurd = failure != nullptr && failure->note.severity == format::Severity::Denial;
    if (!is_cause && failure != nullptr && !(absurd && exception != nullptr)) {
      const Call& call = failure->note.call;
      story.events.push_back(fmt::format("got {} from {}", outcome_text(process, call),
                                         process.function(call.function).name));
    }
    if (exception != nullptr && (!is_cause || failure != nullptr)) {
      const std::string text = exception_text(*exception, 90);
      story.events.push_back("raised " + text.substr(exception->type.rfind('.') + 1));
    }
    if (is_cause && story.events.empty() && failure == nullptr) return {};
  }
  if (process.died()) story.ending = ending_text(process);
  return story;
}

std::string tell(const Story& story, const Processes& processes) {
  const bool one = processes.size() == 1;
  Lines parts;
  if (!story.wait.empty()) {
    const bool now = processes[0]->state == State::Running && story.events.empty();
    parts.push_back((now ? (one ? "waits in " : "wait in ") : "waited in ") + story.wait);
  }
  // An exception's text has its own punctuation, so it comes last.
  Lines events = story.events;
  std::string raised;
  if (!events.empty() && events.back().starts_with("raised ")) {
    raised = events.back().substr(sizeof "raised");
    events.pop_back();
  }
  parts.insert(parts.end(), events.begin(), events.end());
  if (!story.ending.empty())
    parts.push_back((story.ending.starts_with("exited") ? "" : (one ? "was " : "were ")) +
                    story.ending);
  std::string text;
  for (size_t index = 0; index < parts.size(); ++index) {
    text += (index == 0 ? " " : (index + 1 == parts.size() ? " and " : ", ")) + parts[index];
  }
  if (raised.empty()) return names_text(processes) + text + ".";
  return names_text(processes) + text + (parts.empty() ? " raised " : ", after raising ") + raised;
}

}  // namespace

Lines consequences_of(const Judgement& judgement) {
  if (!is_failure(judgement.verdict.cause)) return {};
  const auto groups =
      group_by(judgement.run->processes, [&](const Process& process) -> std::string {
        const bool is_cause = judgement.diagnosis && judgement.diagnosis->process == &process;
        // That a launcher passes the failure on tells nothing.
        if (judgement.fates.at(&process).role == Fate::Role::Survived ||
            (judgement.run->launchers.contains(&process) && !is_cause))
          return {};
        const Story story = story_of(judgement, process);
        // A pipeline's stages wait for different peers, in the same line.
        const size_t peer = story.wait.find(" peer ");
        const std::string wait = peer == std::string::npos || judgement.run->processes.size() < 16
                                     ? story.wait
                                     : shape_of(story.wait);
        return wait + shape_of(join(story.events, "\n")) + story.ending;
      });
  constexpr size_t kShown = 5;
  Lines lines;
  Processes rest;
  for (const auto& [key, processes] : groups) {
    if (lines.size() == kShown) {
      rest.insert(rest.end(), processes.begin(), processes.end());
      continue;
    }
    const Story story = story_of(judgement, *processes[0]);
    // The verdict's evidence says already who waits where.
    const bool told = story.events.empty() && story.ending.empty() &&
                      std::ranges::any_of(judgement.verdict.evidence, [&](const std::string& line) {
                        return line.starts_with(names_text(processes) + " wait");
                      });
    if (!told) lines.push_back(tell(story, processes));
  }
  if (!rest.empty())
    lines.push_back(fmt::format("{} fared in {} other ways; --json lists each process.",
                                names_text(rest), groups.size() - kShown));
  return lines;
}

}  // namespace cuguard::tool
