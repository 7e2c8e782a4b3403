// The stacks and side facts that a conclusion is told with. The rules run for every rank and every
// run, so these are read apart from them, and only for the conclusions that are shown.
#pragma once

#include "causes/arbiter.h"
#include "causes/divergence.h"
#include "model/package_fault.h"

namespace cuguard::tool {

inline constexpr size_t kMostStallsTold = 6;

struct Particulars {
  /// The line that holds most of one kind of memory.
  struct Holder {
    format::Site site;
    Stack stack;
  };

  /// Of the absent ranks that had not finished, or of a process that ended with no line to blame.
  std::map<const Process*, Whereabouts> whereabouts;

  // Of a conclusion about one process.
  Place place;
  std::optional<Ledger> ledger;  ///< Empty when its free memory is not known.
  bool memory_was_ample = false;
  Site surfaced_at;  ///< Where the status of a call that nothing checked was raised.
  Stack capture;     ///< Where the capture began that was broken.
  std::optional<Stack> holders_context;  ///< Where the process that held the card first used it.
  std::optional<Holder> largest_holder;
  std::optional<PackageFault> package_fault;
  /// The stacks that an Overuse names, by their native and their Python id.
  std::map<std::pair<uint32_t, uint32_t>, Stack> allocations;

  // Of a conclusion about ranks.
  /// The calls of the first stalls that have no Python line, by their first waiters.
  std::map<const Member*, Stack> waits;
  Stack survived;  ///< That of RankAbsent::survived.
  /// Without that, what the one absent rank alone had caught. For a lack of memory, the exception
  /// that keeps tensors alive.
  std::optional<Caught> caught;
  Issuer issuer = Issuer::Other;  ///< Of the operation that it missed.
  Divergence divergence;
  Links links;  ///< Where the network may be to blame.
};

Particulars particulars_of(const Conclusion& conclusion, const Analysis& analysis,
                           Symbols& symbols);

}  // namespace cuguard::tool
