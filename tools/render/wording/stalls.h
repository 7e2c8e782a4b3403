// Who waits for whom, where a job stands, and ranks that are late, for the wordings and outputs
// that mention them.
#pragma once

#include "model/stragglers.h"
#include "render/wording/wording.h"

namespace cuguard::tool {

/// "ncclAllReduce #2409", "barrier", "the rendezvous"
std::string operation_text(const Stall& stall, Symbols& symbols);
/// Of a wait on the host: those that stand at other lines than its longest waiter, by line.
std::vector<Processes> waiters_elsewhere(const Stall& stall, const RunContext& c);
/// "ranks 0-510 wait in ncclAllReduce #2409 at trainer.py:88 in step", and then `more`. It
/// must be among the first kMostStallsTold of its hang.
void add_stall(Wording& wording, const Stall& stall, const RunContext& c,
               const std::string& more = "");
/// The first few of its roots.
void add_stalls(Wording& wording, const Hang& hang, const RunContext& c);

/// Says what the test of progress found of an absent rank. True when that gave the remedy.
bool add_reason_for_absence(Wording& wording, const Progress& root, const RunContext& c);

/// ", and at work"; empty when that is not known.
std::string standing_clause(const Analysis& analysis);
/// Where a living job stands, and who waits for whom.
void add_standing(Wording& wording, const RunContext& c);

/// "rank 1 is late: the others waited 4.4 s for it, ..."
Lines straggler_lines(const std::vector<Straggler>& stragglers);

/// "The wait began at ..."; empty when that is not known.
std::string timing_text(const Hang& hang, const RunContext& c);

}  // namespace cuguard::tool
