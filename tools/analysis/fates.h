// What became of each process of a run, and whether that was of its own making.
#pragma once

#include "analysis/rules/rule.h"
#include "analysis/waits.h"

namespace cuguard::tool {

struct Fate {
  enum class Role : uint8_t {
    Sound,     ///< It ended well, or is at work.
    Survived,  ///< A helper that died, and the job went on.
    Own,       ///< A failure of its own.
    Passive,   ///< It was ended, or lost a peer: what another's failure brings about.
    Follower,  ///< It gave up, or was ended, after a hang.
  };
  Role role = Role::Sound;
  std::optional<Diagnosis> diagnosis;
  std::vector<const Member*> waits;  ///< Oldest first.
  bool stuck = false;                ///< One of them lasted too long.
  double gave_up = 0;                ///< When it stopped waiting, on its own clock.

  /// When its failure began on the run's clock, allowing for what the record cannot show.
  double order() const;
};

using Fates = std::map<const Process*, Fate>;

Fates find_fates(const Run& run, const std::vector<Group>& groups, Symbols& symbols);

/// How long after its last sign of life a killed process may have lived.
double heartbeat_gap(const Process& process);

}  // namespace cuguard::tool
