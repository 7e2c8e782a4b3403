// Keeps a crash loop from filling the disk. A process looks at the whole dumps that its command has
// left beside its own, and shrinks each one whose failure also came both before and after it. It
// does so when it starts, since SIGKILL leaves no time, and again when it fails. Signal-safe.
#pragma once

#include "base/text.h"

namespace cuguard::record {

using Name = Text<160>;

/// "HOST-PID-", as it stands in the name of a dump from this host.
Name process_name(uint64_t pid);

/// The same for each restart of this rank's command, though ports and checkpoints' numbers change.
uint64_t command_hash();

/// Only its first call does anything. `local_copy`, if not null, lies where killed processes leave
/// the files that they had mapped.
void shrink_repeats_at_start(const Path& own_dump, const Path* local_copy);

/// `own_dump` is null unless this process leaves a whole one. Either way, it lets a shrinking that
/// is under way finish.
void shrink_repeats_at_end(const Path* own_dump);

}  // namespace cuguard::record
