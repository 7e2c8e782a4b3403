#include "render/finding.h"

#include <fmt/core.h>

#include "render/gaps.h"

namespace cuguard::tool {

Wording word_diagnosis(const Diagnosis& diagnosis, const RunContext& c) {
  Record record(*diagnosis.process);
  const ProcessContext context{{c.run, c.analysis.coverage, *diagnosis.process, record,
                                diagnosis.death, diagnosis.failure()},
                               diagnosis,
                               c.symbols};
  return std::visit([&](const auto& evidence) { return word(evidence, context); },
                    diagnosis.candidate.evidence);
}

Finding word_conclusion(const Conclusion& conclusion, const Analysis& analysis,
                        std::span<const Occurrence> earlier, Symbols& symbols) {
  const RunContext context{analysis, *analysis.run, conclusion.blame, symbols};
  Lines doubts;
  for (const Gap::Kind kind : conclusion.doubts) doubts.emplace_back(doubt_text(kind));
  if (conclusion.inferred)
    doubts.emplace_back("the signs point to it, but nothing recorded states it");
  if (conclusion.cause == kUnknown && doubts.empty()) doubts.emplace_back("no known cause fits");
  return {std::visit([&](const auto& evidence) { return word(evidence, context); },
                     conclusion.evidence),
          conclusion.cause,
          conclusion.detail,
          conclusion.confidence,
          doubts,
          conclusion.blame,
          site_text(conclusion.blame.site, symbols),
          decide(conclusion, analysis, earlier)};
}

std::string_view confidence_id(Confidence confidence) {
  return confidence == Confidence::Proven ? "proven" : "likely";
}

std::string cause_text(const Finding& finding) {
  return fmt::format("{}{}{}", finding.cause, finding.detail.empty() ? "" : ": ", finding.detail);
}

std::string confidence_text(const Finding& finding) {
  if (finding.confidence == Confidence::Proven) return {};
  return fmt::format("{}: {}.",
                     finding.cause == kUnknown ? "nothing is proven" : "likely, not proven",
                     join(finding.doubts, "; "));
}

}  // namespace cuguard::tool
