// Kernels and their launches in words.
#pragma once

#include "model/kernels.h"
#include "render/words.h"

namespace cuguard::tool {

/// "at::native::vectorized_elementwise_kernel<tanh_kernel_cuda>"
std::string kernel_text(const KernelName& kernel);
/// "model.py:88 in embed  <  train.py:41 in main"; empty when it is not known.
std::string place_text(const LaunchPlace& place, size_t depth);

/// The launches in a record's ring, for the outputs that list them.
class LaunchList {
 public:
  explicit LaunchList(Record& record, size_t limit = SIZE_MAX)
      : launches(record.launches(limit)), record_(record), names_(kernel_names(record)) {}

  /// The kernel, or "graph 2".
  std::string name(const format::Launch& launch) const;
  /// "launch #812 of add_kernel(grid=64x1x1, stream=0)"
  std::string text(const format::Launch& launch) const;
  uint64_t number(const format::Launch& launch) const;
  const std::string& site(const format::Launch& launch);

  const std::vector<format::Launch> launches;  ///< Oldest first.

 private:
  Record& record_;
  std::map<uint32_t, KernelName> names_;
  std::map<std::pair<uint32_t, uint32_t>, std::string> sites_;
};

}  // namespace cuguard::tool
