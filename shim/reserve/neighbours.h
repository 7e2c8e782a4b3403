// The other processes on a card. NVML is asked only when memory has moved that the ledger cannot
// explain, so a job that has its card to itself never loads it before a failure.
#pragma once

namespace cuguard::reserve {

/// At a failure or a denial.
void look_at_neighbours(int device);

/// For the housekeeper.
void glance_at_neighbours(int device);

}  // namespace cuguard::reserve
