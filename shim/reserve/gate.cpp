#include "reserve/gate.h"

#include "base/log.h"
#include "record/readings.h"
#include "reserve/captures.h"
#include "reserve/ledger.h"

namespace cuguard::reserve {
namespace {

/// An allocation can wait on the GPU, and must not hold the others up for good.
constexpr uint64_t kPatience = 2 * kSecond;

struct Door {
  Mutex mutex;
  uint64_t refused_bytes;       ///< Of the last refusal since the last grant, or 0.
  uint64_t libraries_at_grant;  ///< What they held at the last grant.
};

PER_PROCESS std::array<Door, driver::kMaxDevices> doors{};
PER_PROCESS Once said_refused;
PER_PROCESS Once said_spent;

Door& door_of(int device) { return doors[static_cast<size_t>(device)]; }

uint64_t library_bytes(int device) {
  const Totals sums = totals(device);
  return sums.libraries + sums.plans;
}

void explain_refusal(int device, const Request& request) {
  Message line;
  line << "an allocation of " << Size{request.bytes} << " on cuda:" << device
       << " was refused again, only because of the reserve (" << Size{request.free_bytes}
       << " free, reserve " << Size{request.reserve_bytes}
       << "); if the job needs it, CUGUARD_RESERVE=";
  const uint64_t mib = reserve_that_admits_mib(request);
  line << mib << (mib == 0 ? "" : "M") << " lets it through";
  log(LogLevel::Warn, line.view());
}

}  // namespace

Gate::Gate(int device) : device_(device), reserve_bytes_(0) {
  if (device == format::kNoDevice) return;
  if (load(record::device(device).total_bytes) == 0) record::read_free(device);
  reserve_bytes_ = record::device(device).reserve_bytes;
}

bool Gate::admits(uint64_t bytes) {
  if (reserve_bytes_ == 0 || is_any_capture_open()) return true;
  Door& door = door_of(device_);
  lock_.emplace(door.mutex, kPatience);
  const Request request{bytes, record::read_free(device_), reserve_bytes_};
  if (request.free_bytes == format::kUnknownBytes || !is_refused(request)) return true;

  format::Device& entry = record::device(device_);
  add(entry.refusals, 1);
  const uint64_t refused_before = std::atomic_ref(door.refused_bytes).exchange(bytes);
  if (refused_before == 0) add(entry.flushes, 1);
  if (refused_before == bytes && said_refused.first()) explain_refusal(device_, request);
  return false;
}

void Gate::granted() const {
  if (device_ == format::kNoDevice) return;
  store(record::device(device_).last_granted_time, record::now());
  store(door_of(device_).refused_bytes, 0);
  store(door_of(device_).libraries_at_grant, library_bytes(device_));
}

void warn_if_reserve_is_spent(int device, uint64_t free_bytes) {
  if (device == format::kNoDevice) return;
  const uint64_t reserve = record::device(device).reserve_bytes;
  const uint64_t held = library_bytes(device);
  const uint64_t taken = held - std::min(held, load(door_of(device).libraries_at_grant));
  if (free_bytes >= reserve / 4 || taken < reserve / 2 || !said_spent.first()) return;
  Message line;
  line << "the libraries have used most of the " << Size{reserve} << " reserve on cuda:" << device
       << " (" << Size{free_bytes} << " free); CUGUARD_RESERVE=" << advised_reserve_mib(device)
       << "M would give them room";
  log(LogLevel::Warn, line.view());
}

uint64_t advised_reserve_mib(int device) {
  return advised_reserve_mib(library_peak(device), record::device(device).reserve_bytes);
}

}  // namespace cuguard::reserve
