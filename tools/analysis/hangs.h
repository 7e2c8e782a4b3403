// A hang in words.
#pragma once

#include "analysis/stalls.h"

namespace cuguard::tool {

Finding explain_hang(const Run& run, const Hang& hang, const Fates& fates, Symbols& symbols);

/// The processes that the hang's roots wait for, each once.
Processes absent_processes(const Hang& hang);

/// "ncclAllReduce #2409 at trainer.py:88 in step"
std::string wait_text(const Member& member);

}  // namespace cuguard::tool
