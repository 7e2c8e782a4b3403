// The shim's messages. Each line starts with "cuguard: " and, under a launcher, the rank.
#pragma once

#include <string_view>

#include "base/process.h"

namespace cuguard {

inline bool logs(LogLevel level) { return process.settings.log >= level; }

/// Through spdlog. The message may have several lines, which are written together.
void log(LogLevel level, std::string_view message);

/// The same output without spdlog. Signal-safe.
void log_safely(LogLevel level, std::string_view message);

/// Writes to CUGUARD_LOG_FILE or stderr, and never raises SIGPIPE or SIGXFSZ. Signal-safe.
void write_log(std::string_view text);

/// What each line starts with. Signal-safe.
Text<32> log_prefix();

}  // namespace cuguard
