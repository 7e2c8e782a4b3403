#include "render/text.h"

#include <fmt/core.h>

#include <algorithm>
#include <ranges>

#include "render/steps.h"
#include "render/wording/stalls.h"

namespace cuguard::tool {
namespace {

std::string list_text(std::string_view title, const Lines& lines, size_t most, const Style& style) {
  if (lines.empty()) return {};
  if (lines.size() == 1) return style.paragraph(std::string(title) + ": ", lines[0]);
  std::string text = style.paint(Tone::Strong, std::string(title) + ":") + "\n";
  for (size_t index = 0; index < std::min(lines.size(), most); ++index)
    text += style.paragraph("  ", lines[index]);
  if (lines.size() > most)
    text += style.paragraph(
        "  ", fmt::format("... and {} more; --json has them all.", count_text(lines.size() - most)),
        Tone::Faint);
  return text;
}

std::string headline_text(const Report& report, const Style& style) {
  const Cause cause = report.verdict.cause;
  const Tone tone = is_failure(cause) ? Tone::Bad : (cause == kRescued ? Tone::Notice : Tone::Good);
  const std::string tag = fmt::format("[{}]", cause_text(report.verdict));
  const std::string headline = report.headline();
  const bool fits = style.width == 0 || headline.size() + tag.size() + 2 <= style.width;
  const std::string text = fits ? style.paint(Tone::Strong, headline) + "  "
                                : style.paragraph("", headline, Tone::Strong);
  return text + style.paint(tone, tag) + "\n";
}

std::string advice_text(const Finding& verdict, const Style& style) {
  std::string text;
  for (const std::string& hint : std::span(verdict.hints).first(verdict.leading_hints))
    text += style.paragraph("Hint: ", hint);
  text += style.paragraph("Remedy: ", verdict.remedy) +
          style.paragraph("Action: ", action_text(verdict.decision, verdict.cause));
  if (verdict.confidence != Confidence::Proven)
    text += style.paragraph("Confidence: ", confidence_text(verdict));
  return text;
}

size_t line_count(const std::string& text) { return std::ranges::count(text, '\n'); }

/// What an engineer looks at first: the lines, their values, and what was different.
std::string lead_text(const Finding& verdict, const Style& style, size_t most_behind) {
  std::string text = stack_text(frame_lines(verdict.frames, false, most_behind), "  ", style);
  for (const std::string& line : step_lines(verdict)) text += style.paragraph("  ", line);
  return text.empty() ? "" : text + "\n";
}

/// Without a line that only names a frame of the lead again.
Lines further_evidence(const Finding& verdict) {
  Lines lines = verdict.evidence;
  if (frame_lines(verdict.frames, false).empty()) return lines;
  for (const ShownFrame& each : verdict.frames) {
    if (each.leads && each.whose.empty()) std::erase(lines, "at " + each.heading);
  }
  return lines;
}

struct Screen {
  std::string text;   ///< It ends with the advice.
  std::string below;  ///< The evidence that it has no room for.
};

constexpr size_t kScreenLines = 25;

Screen screen_with(const Report& report, const Style& style, size_t most_behind) {
  constexpr size_t kLeastEvidence = 4;
  const Finding& verdict = report.verdict;
  std::string text = headline_text(report, style) + "\n" + lead_text(verdict, style, most_behind);
  const std::string advice = "\n" + advice_text(verdict, style);
  const Lines evidence = further_evidence(verdict);
  std::string below;
  for (size_t index = 0; index < evidence.size(); ++index) {
    const std::string next = style.paragraph("  ", evidence[index]);
    const bool fits = below.empty() && line_count(text + next + advice) <= kScreenLines;
    (fits || index < kLeastEvidence ? text : below) += next;
  }
  return {text + advice, below};
}

/// The lines behind a frame take only the room that the evidence leaves.
std::string first_screen(const Report& report, const Style& style) {
  Screen screen = screen_with(report, style, 0);
  for (size_t most = 1; most <= kMostLinesBehind; ++most) {
    Screen fuller = screen_with(report, style, most);
    if (fuller.below != screen.below || line_count(fuller.text) > kScreenLines) break;
    screen = std::move(fuller);
  }
  if (screen.below.empty()) return screen.text;
  return screen.text + style.paragraph("", "More evidence:", Tone::Strong) + screen.below;
}

}  // namespace

std::string verdict_text(const Report& report, const Style& style, size_t most_lines) {
  std::string text = headline_text(report, style);
  const std::string advice = advice_text(report.verdict, style);
  const Finding& verdict = report.verdict;
  // The step and its first difference keep their room, however much evidence there is.
  std::string step;
  for (const std::string& line : step_lines(verdict) | std::views::take(2))
    step += style.paragraph("  ", line);
  if (line_count(text + step + advice) >= most_lines) {
    if (style.width != 0) return verdict_text(report, {.colour = style.colour}, most_lines);
    step.clear();
  }
  const std::string more = style.paragraph("  ", "...", Tone::Faint);
  for (const std::string& line : verdict.evidence) {
    const std::string next = style.paragraph("  ", line);
    const size_t reserved = line_count(step + advice) + (&line == &verdict.evidence.back() ? 0 : 1);
    const bool fits = line_count(text) + line_count(next) + reserved <= most_lines;
    text += fits ? next : more;
    if (!fits) break;
  }
  text += step;
  const std::string frames = stack_text(frame_lines(verdict.frames, false, 0), "  ", style);
  if (line_count(text + frames + advice) <= most_lines) text += frames;
  return text + advice;
}

Lines finding_lines(const Report& report) {
  Lines lines;
  for (const Finding& finding : report.findings) {
    lines.push_back(finding.summary + "." +
                    (finding.remedy.empty() ? "" : " Remedy: " + finding.remedy));
  }
  return lines;
}

Lines run_lines(const Report& report) {
  Lines lines;
  for (size_t index = 0; index < report.runs.size(); ++index) {
    const Run& run = report.runs[index];
    const PastVerdict& verdict = report.history.verdicts[index];
    const Process& first = *run.processes[0];
    lines.push_back(
        fmt::format("{}{:>2}  {}  {}: {}{}{}", index == report.history.explained ? '>' : ' ',
                    index + 1, date_text(first, 0), run_text(run), verdict.cause,
                    verdict.blame.rank ? fmt::format(" on rank {}", *verdict.blame.rank) : "",
                    at(site_text(verdict.blame.site, report.symbols))));
  }
  return lines;
}

std::string stack_text(const std::vector<StackLine>& lines, std::string_view indent,
                       const Style& style) {
  constexpr std::array kTones = {Tone::Strong, Tone::Plain, Tone::Faint};
  std::string text;
  for (const StackLine& line : lines)
    text += style.paragraph(indent, line.text, kTones[static_cast<size_t>(line.kind)]);
  return text;
}

std::string report_text(const Report& report, const Style& style) {
  constexpr size_t kMostListed = 10;
  const Finding& verdict = report.verdict;
  std::string text = first_screen(report, style);
  text += list_text("Last warnings", verdict.warnings, kMostListed, style);
  text += list_text("Consequences", report.consequences, kMostListed, style);

  text += list_text("Other findings", finding_lines(report), kMostListed, style);
  text += list_text("Stragglers", straggler_lines(report.stragglers), kMostListed, style);
  text += list_text("The record lacks", report.gaps, kMostListed, style);
  if (report.runs.size() > 1)
    text += "\n" + list_text("Runs (--run N explains another)", run_lines(report), SIZE_MAX, style);
  if (const auto all = frame_lines(verdict.frames, true);
      all.size() > frame_lines(verdict.frames, false, 0).size()) {
    text += "\n" + style.paragraph("", "Source and values, innermost last:", Tone::Strong) +
            stack_text(all, "  ", style);
  }
  for (const Detail& detail : report.details) {
    text += "\n" + style.paragraph("", detail.title + ":", Tone::Strong) +
            stack_text(detail.lines, "  ", style);
  }
  return text;
}

}  // namespace cuguard::tool
