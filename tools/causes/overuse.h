// Why the application's own allocation did not fit: the details of application-out-of-memory.
#pragma once

#include <variant>

#include "causes/shortage.h"
#include "model/memory_use.h"

namespace cuguard::tool {

struct GrowingRequest {
  static constexpr std::string_view kDetail = "growing-request";
  RisingRequest request;
};

struct Leak {
  static constexpr std::string_view kDetail = "leak";
  Growth growth;
  KeptMemory kept;
  bool of_tensors = false;  ///< Else it is the driver's view, of blocks.
  uint64_t step_bytes = 0;  ///< 0 when no steps were seen.
  bool inferred = false;
};

/// Each step gives back what it took, and takes more than the one before.
struct GrowingPeak {
  static constexpr std::string_view kDetail = "growing-peak";
  StepGrowth peaks;
};

struct Capped {
  static constexpr std::string_view kDetail = "capped";
  Framework framework;
  uint64_t limit = 0;        ///< 0 when unknown.
  std::string variable;      ///< For JAX, the one that sets it.
  double most_fraction = 0;  ///< For JAX, what the card has room for.
};

struct OtherFramework {
  static constexpr std::string_view kDetail = "other-framework";
  std::string holder;
  std::string asker;
  uint64_t bytes = 0;
  std::string setting;  ///< "NAME=VALUE" that cures it, or empty.
};

struct Fragmentation {
  static constexpr std::string_view kDetail = "fragmentation";
  uint64_t live = 0;
  uint64_t idle = 0;
  std::optional<uint64_t> largest_free;
  uint64_t in_private_pools = 0;
  std::string setting;  ///< "NAME=VALUE" that cures it, or empty.
};

struct Spike {
  static constexpr std::string_view kDetail = "spike";
  uint64_t level = 0;  ///< What the earlier steps peaked at, or else nine stretches in ten.
  double steady_for = 0;
  uint64_t demand = 0;  ///< What was alive, and the request.
  uint64_t step = 0;    ///< 0 where no loop was found.
  bool is_after_loop = false;
};

/// What is best given up, where the job simply needs more than the card has.
enum class Burden : uint8_t {
  Unknown,
  Checkpoint,  ///< That of the holdings takes what was missing.
  Activations,
  Optimizer,
  Model,  ///< It failed while it was set up, or leaves next to nothing for a step.
};

struct Overuse {
  std::variant<std::monostate, GrowingRequest, Leak, GrowingPeak, Capped, OtherFramework,
               Fragmentation, Spike>
      reason;
  std::optional<KeptMemory> largest;  ///< Of the tensors, where they were followed.
  Holdings holdings;                  ///< Where no reason is found, or a spike.
  Burden burden = Burden::Unknown;

  template <typename Reason>
  bool is() const {
    return std::holds_alternative<Reason>(reason);
  }
  std::string_view detail() const;
  /// "NAME=VALUE" that cures it, or empty.
  std::string setting() const;
};

/// For a shortage of the application's.
Overuse find_overuse(const Case& c, const Shortage& shortage);

}  // namespace cuguard::tool
