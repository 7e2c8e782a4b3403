#include "record/readings.h"

#include <utility>

#include "base/log.h"
#include "cuguard/status.h"
#include "record/page_cache.h"
#include "record/storage.h"

namespace cuguard::record {
namespace {

/// Any thread, under the mutex, which guards the device's readings too. A forked child starts
/// afresh.
struct Window {
  Mutex mutex;
  Once is_described;
  uint64_t least_free;
  uint32_t faulted_epoch;  ///< One more than the context epoch in which the device faulted.
};

PER_PROCESS std::array<Window, driver::kMaxDevices> windows{};

void describe(int ordinal, Device& entry) {
  const driver::Api& api = driver::api();
  api.device_name(entry.name.data(), static_cast<int>(entry.name.size()) - 1, ordinal);
  api.device_pci_address(entry.pci_address.data(), static_cast<int>(entry.pci_address.size()) - 1,
                         ordinal);
  api.device_uuid(as<CUuuid>(word(entry.uuid.data())), ordinal);
  api.card_uuid(as<CUuuid>(word(entry.whole_uuid.data())), ordinal);
  if (entry.whole_uuid == entry.uuid) entry.whole_uuid = {};
  entry.uses_mps = uses_mps(ordinal) ? 1 : 0;
  int major = 0;
  int minor = 0;
  api.device_attribute(&major, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, ordinal);
  api.device_attribute(&minor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, ordinal);
  entry.compute_major = static_cast<uint16_t>(major);
  entry.compute_minor = static_cast<uint16_t>(minor);
}

void introduce(int ordinal, const Device& entry) {
  Message line;
  if (entry.enforced_reserve() >= entry.total_bytes) {
    line << "CUGUARD_RESERVE (" << Size{entry.reserve_bytes} << ") is all of cuda:" << ordinal
         << " (" << Size{entry.total_bytes} << "), so every allocation will be refused";
    log(LogLevel::Warn, line.view());
  }
  line.cut() << "reserve " << Size{entry.reserve_bytes} << " on cuda:" << ordinal << " ("
             << Plain{entry.name.data()} << ", " << Size{entry.total_bytes} << ", PCI "
             << Plain{entry.pci_address.data()} << "), dump " << Plain{dump_path()};
  log(LogLevel::Info, line.view());
}

}  // namespace

bool uses_mps(int ordinal) {
  // Older headers lack its name, and older drivers count the question as an error.
  constexpr auto kMpsEnabled = static_cast<CUdevice_attribute>(133);
  constexpr uint32_t kFirstDriverThatTells = 12030;
  int is_enabled = 0;
  if (header().driver_version >= kFirstDriverThatTells &&
      driver::api().device_attribute(&is_enabled, kMpsEnabled, ordinal) == CUDA_SUCCESS)
    return is_enabled != 0;
  return !environment_value("CUDA_MPS_PIPE_DIRECTORY").empty();
}

int thread_device() {
  if (const driver::Place place = driver::current_place(); place.context != nullptr)
    return place.device;
  const int last = driver::last_place.device;
  if (last != kNoDevice && load(device(last).total_bytes) != 0) return last;
  // The runtime starts each thread on the first device.
  for (int ordinal = 0; ordinal < driver::kMaxDevices; ++ordinal) {
    if (load(device(ordinal).total_bytes) != 0) return ordinal;
  }
  return kNoDevice;
}

uint64_t read_free(int ordinal) {
  if (ordinal == kNoDevice) return kUnknownBytes;
  // Each further question to a faulted context would only add to the driver's log.
  uint32_t& faulted_epoch = windows[static_cast<size_t>(ordinal)].faulted_epoch;
  if (load(faulted_epoch) == load(driver::context_epoch) + 1) return kUnknownBytes;
  const driver::InContext inside(ordinal);
  if (inside.get() == nullptr) return kUnknownBytes;
  const uint64_t time = now();
  size_t free_bytes = 0;
  size_t total_bytes = 0;
  const CUresult status = driver::api().memory_info(&free_bytes, &total_bytes);
  if (is_sticky(status)) store(faulted_epoch, load(driver::context_epoch) + 1);
  if (status != CUDA_SUCCESS) return kUnknownBytes;
  free_bytes = with_page_cache(ordinal, free_bytes, total_bytes);
  accept_reading(ordinal, free_bytes, total_bytes, time);
  return free_bytes;
}

void renew_reading_early(uint64_t time) {
  const KeptErrno kept;
  const int ordinal = driver::current_place().device;
  if (ordinal == kNoDevice) return;
  const uint64_t taken = load(device(ordinal).reading_time);
  if (taken != 0 && time > taken + kOldestReading / 2) read_free(ordinal);
}

void accept_reading(int ordinal, uint64_t free_bytes, uint64_t total_bytes, uint64_t time) {
  Device& entry = device(ordinal);
  Window& window = windows[static_cast<size_t>(ordinal)];
  if (load(entry.total_bytes) == 0 && window.is_described.first()) describe(ordinal, entry);
  bool is_first = false;
  {
    const Lock lock(window.mutex);
    is_first = entry.total_bytes == 0;
    if (is_first) {
      const Settings& settings = process.settings;
      entry.reserve_bytes = settings.reserve_bytes + total_bytes * settings.reserve_ppm / 1'000'000;
      entry.reserve_yields = settings.is_reserve_set ? 0 : 1;
      window.least_free = entry.least_free_bytes = entry.other_process_bytes = kUnknownBytes;
    }
    if (time >= entry.reading_time) {
      store(entry.free_bytes, free_bytes);
      store(entry.reading_time, time);
    }
    if (free_bytes < entry.least_free_bytes) {
      entry.least_free_bytes = free_bytes;
      entry.least_free_time = time;
    }
    window.least_free = std::min(window.least_free, free_bytes);
    if (is_first) store(entry.total_bytes, total_bytes);
  }
  if (is_first) introduce(ordinal, entry);
}

uint64_t take_least_free(int ordinal) {
  Window& window = windows[static_cast<size_t>(ordinal)];
  const TimedLock lock(window.mutex, 100 * kMillisecond);
  const uint64_t latest = load(device(ordinal).free_bytes);
  return lock ? std::min(std::exchange(window.least_free, kUnknownBytes), latest) : latest;
}

}  // namespace cuguard::record
