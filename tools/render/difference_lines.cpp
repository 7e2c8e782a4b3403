#include "render/difference_lines.h"

#include <fmt/core.h>

namespace cuguard::tool {

Lines difference_lines(const Finding& finding) {
  constexpr std::array kAgainst = {"the earlier steps", "the other ranks", "the start",
                                   "the run before"};
  const auto value_text = [](const ShownDifference::Value& value) {
    return std::visit([](const auto& each) { return fmt::format("{}", each); }, value);
  };
  Lines lines;
  if (finding.step) {
    const ShownStep& step = *finding.step;
    lines.push_back(step.text.empty() ? fmt::format("The last step was number {}.", step.number)
                                      : step.text);
  }
  for (const ShownDifference& each : finding.differences) {
    if (each.text.empty() && each.now == each.usual) continue;
    lines.push_back(!each.text.empty()
                        ? each.text
                        : fmt::format("Against {} ({}{}): {} in place of {}.",
                                      kAgainst[static_cast<size_t>(each.against)], each.what,
                                      at(each.site), value_text(each.now), value_text(each.usual)));
  }
  return lines;
}

}  // namespace cuguard::tool
