// What to do about a verdict: its cause's usual answer, held against its confidence and against the
// failures that came before it.
#pragma once

#include <span>

#include "causes/arbiter.h"

namespace cuguard::tool {

enum class Action : uint8_t { None, Retry, RetryWith, Exclude, Stop };

/// A failure, as far as a later one is compared with it. It outlives the dumps.
struct Occurrence {
  uint64_t start_unix_ns = 0;  ///< Of the run's earliest process.
  std::string cause;
  std::string detail;
  std::string line;     ///< Equal for equal Sites; empty when none is known.
  std::string host;     ///< Empty when no one process is to blame.
  std::string card;     ///< A card_key(); empty when no one card is.
  std::string starved;  ///< The library that had no memory.
  uint64_t reserve = 0;
  uint64_t advised_reserve = 0;  ///< Of the causes that a reserve cures.
};

struct Exclusion {
  std::string host;
  std::string gpu_uuid;  ///< Empty for the whole host.
};

struct Decision {
  enum class Reason : uint8_t {
    Usual,        ///< It is the usual answer.
    Unproven,     ///< The usual answer has to wait until the failure recurs.
    Recurred,     ///< The same failure came before, at the same line if it has one.
    SameCard,     ///< It came before on this card, at another line.
    AdviceFailed  ///< The advised reserve has been tried.
  };
  Action action = Action::None;
  Reason reason = Reason::Usual;
  std::optional<uint64_t> reserve;  ///< For RetryWith: this, or else `setting`.
  std::string setting;              ///< "NAME=VALUE"
  std::vector<Exclusion> exclude;
};

Occurrence occurrence_of(const Conclusion& conclusion, const Analysis& analysis);

/// `earlier` is oldest first.
Decision decide(const Conclusion& conclusion, const Analysis& analysis,
                std::span<const Occurrence> earlier);

}  // namespace cuguard::tool
