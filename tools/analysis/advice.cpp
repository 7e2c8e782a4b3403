#include "analysis/advice.h"

#include <fmt/core.h>

#include <algorithm>

#include "cuguard/settings.h"

namespace cuguard::tool {
namespace {

/// What a library takes at its first use, with room for its kernels. On an H100 cuFFT took 8 MiB,
/// cuDNN 10, cuBLAS 66, cuSOLVER 100 and NCCL 564 before they did any work.
uint64_t first_use_bytes(Library library) {
  switch (library) {
    case Library::None:
      return 0;
    case Library::Cufft:
      return 32 * kMiB;
    case Library::Cusolver:
      return 256 * kMiB;
    case Library::Nccl:
      return 768 * kMiB;
    default:
      return 128 * kMiB;
  }
}

uint64_t libraries_peak(const CardUser& user) {
  uint64_t sum = 0;
  for (const format::Holder& holder : user.process->holders) {
    const bool counts = holder.kind != format::HolderKind::Application;
    if (counts && holder.device == user.device->ordinal) sum += holder.peak_bytes;
  }
  return sum;
}

/// The ledger cannot see all that the driver takes for a library, and the next run differs.
uint64_t with_margin(uint64_t bytes) {
  const uint64_t padded = bytes + bytes / 4 + 64 * kMiB;
  const uint64_t step = padded > kGiB ? 256 * kMiB : 128 * kMiB;
  return (padded + step - 1) / step * step;
}

}  // namespace

Advice advise(const Run& run, Library starved, uint64_t requested) {
  Advice advice;
  for (const Process* process : run.processes) advice.rescues += process->header.rescues;
  for (const auto& [key, users] : run.cards) {
    uint64_t peak = 0;
    uint64_t reserve = 0;
    for (const CardUser& user : users) {
      const format::Device& entry = user.device->entry;
      peak += libraries_peak(user);
      reserve = std::max(reserve, entry.reserve_bytes);
      advice.refusals += entry.refusals;
      advice.flushes += entry.flushes;
      if (entry.least_free_bytes == kUnknownBytes) continue;
      if (!advice.tightest ||
          entry.least_free_bytes < advice.tightest->device->entry.least_free_bytes) {
        advice.tightest = user;
      }
    }
    const uint64_t unmet = std::max(first_use_bytes(starved), requested) * users.size();
    uint64_t need = peak + unmet;
    // The reserve in force was not enough, whatever the ledger saw.
    if (advice.rescues > 0 || starved != Library::None) need = std::max(need, reserve + unmet);
    // A card too small for the default reserve gets what it needs, and no more.
    const uint64_t floor =
        std::min(Settings().reserve_bytes, users[0].device->entry.total_bytes / 4);
    advice.reserve = std::max({advice.reserve, with_margin(need), floor});
    advice.libraries_peak = std::max(advice.libraries_peak, peak);
    advice.current_reserve = std::max(advice.current_reserve, reserve);
  }
  return advice;
}

std::string reserve_remedy(const Advice& advice) {
  return fmt::format("set CUGUARD_RESERVE={} (it was {})",
                     setting_text(advice.reserve != 0 ? advice.reserve : Settings().reserve_bytes),
                     setting_text(advice.current_reserve));
}

}  // namespace cuguard::tool
