// A run in Prometheus's text format. docs/metrics.md lists the series.
#pragma once

#include "render/report.h"

namespace cuguard::tool {

/// For each metric. The lowest ranks are kept.
inline constexpr size_t kMostSeries = 16384;
inline constexpr size_t kLongestLabel = 128;

std::string report_metrics(const Report& report);
/// For a folder that has no dump yet.
std::string metrics_without_a_run();

}  // namespace cuguard::tool
