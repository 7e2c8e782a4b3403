// Ranks against collectives, around the point that the slowest rank has reached.
#pragma once

#include "causes/arbiter.h"

namespace cuguard::tool {

struct Grid {
  /// In a large communicator, ranks that stand alike share a row.
  struct Row {
    std::string ranks;
    /// A letter for each column: f finished, w entered and unfinished, d a call that differs from
    /// the others', m missing while others wait, and a space for not yet entered.
    std::string cells;
    std::string note;
  };
  std::string title;
  std::vector<std::pair<uint64_t, std::string>> columns;  ///< Sequence number and operation.
  std::vector<Row> rows;
};

/// Of six communicators at most: first those in which a rank is missing, or ranks wait.
std::vector<Grid> grids_of(const Judgement& judgement);

}  // namespace cuguard::tool
