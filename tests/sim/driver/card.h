// The cards' memory. Processes that name one file in SIM_CARD share it.
#pragma once

#include <cstdint>

namespace sim {

/// Reads the settings and maps the cards. It may be called again.
void open_cards();
int device_count();
/// The card behind an ordinal, after CUDA_VISIBLE_DEVICES.
int card_of(int device);
uint64_t total_bytes();
uint64_t free_bytes(int device);
bool take(int device, uint64_t bytes);
void give(int device, uint64_t bytes);

}  // namespace sim
