// The report as text. Its first screen is enough to act on.
#pragma once

#include "render/report.h"
#include "render/style.h"

namespace cuguard::tool {

std::string report_text(const Report& report, const Style& style);
/// The verdict alone, for the end of a log. Evidence is the first to be left out.
std::string verdict_text(const Report& report, const Style& style, size_t most_lines);

Lines finding_lines(const Report& report);
Lines run_lines(const Report& report);

/// Each line under `indent`, with the user's own frames marked out.
std::string stack_text(const std::vector<StackLine>& lines, std::string_view indent,
                       const Style& style);

}  // namespace cuguard::tool
