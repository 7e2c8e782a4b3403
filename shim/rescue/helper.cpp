#include "rescue/helper.h"

#include <sys/prctl.h>

#include "base/thread.h"
#include "python/interpreter.h"
#include "python/objects.h"
#include "ranks/communicators.h"
#include "reserve/captures.h"
#include "reserve/pools.h"

namespace cuguard::rescue {
namespace {

using format::RescueOutcome;

enum Stage : uint32_t { kIdle, kWantsGil, kAbandoned, kEmptying };

struct Request {
  uint32_t stage;
  CUcontext context;
  int device;
  Names emptied;
  bool was_stopped;
  RescueOutcome obstacle;
  Once was_left_emptying;
};

PER_PROCESS Request request{};
PER_THREAD bool is_helper = false;

void advance(Stage stage) {
  store(request.stage, stage);
  wake_all(request.stage);
}

// The wait for the GIL may have been long, so the obstacles are looked for again.
void empty_if_still_wanted(bool has_gil) {
  if (!replace(request.stage, kWantsGil, kEmptying)) return;
  if (const auto obstacle = gpu_obstacle()) {
    request.was_stopped = true;
    request.obstacle = *obstacle;
    return;
  }
  if (has_gil) empty_framework_caches(request.emptied);
  if (reserve::trim_pools(request.device)) add_name(request.emptied, "stream-ordered pools");
}

void* run(void* /*argument*/) {
  is_helper = true;
  sys(SYS_prctl, PR_SET_NAME, "cuguard-rescue");
  driver::api().set_context(request.context);
  if (python::is_running() && python::api() != nullptr) {
    const int state = python::api()->take_gil();
    empty_if_still_wanted(true);
    python::api()->release_gil(state);
  } else {
    empty_if_still_wanted(false);
  }
  advance(kIdle);
  return nullptr;
}

bool wait_until_idle(uint64_t deadline) {
  for (uint32_t stage = 0; (stage = load(request.stage)) != kIdle;) {
    if (!wait_while(request.stage, stage, deadline)) return false;
  }
  return true;
}

// Once Python finalises, it ends a thread that asks for the GIL. A helper would then die inside the
// framework, with the allocator's lock held, so Python first waits a little for it.
int wait_for_helper_at_exit(void* /*argument*/) {
  static constexpr python::Method kWait = {"cuguard_wait_for_rescue",
                                           [](python::Object* self, python::Object* /*unused*/) {
                                             const Word state = python::api()->save_thread();
                                             wait_for_helper();
                                             python::api()->restore_thread(state);
                                             python::api()->add_reference(self);
                                             return self;
                                           }};
  python::Reference::module("atexit")["register"](kWait);
  return 0;
}

RescueOutcome abandon() {
  if (replace(request.stage, kWantsGil, kAbandoned)) return RescueOutcome::GilTimeout;
  if (python::is_running() && python::api() != nullptr && request.was_left_emptying.first()) {
    python::api()->add_pending_call(wait_for_helper_at_exit, nullptr);
  }
  return RescueOutcome::CacheTimeout;
}

}  // namespace

std::optional<RescueOutcome> empty_caches(driver::Place place, uint64_t deadline, Names& emptied) {
  if (load(request.stage) != kIdle) return RescueOutcome::Busy;
  request.context = place.context;
  request.device = place.device;
  request.emptied.cut();
  request.was_stopped = false;
  advance(kWantsGil);
  if (!start_thread(run, nullptr)) {
    advance(kIdle);
    return RescueOutcome::NoHelper;
  }
  if (!wait_until_idle(deadline)) return abandon();
  emptied = request.emptied;
  return request.was_stopped ? std::optional(request.obstacle) : std::nullopt;
}

std::optional<RescueOutcome> gpu_obstacle() {
  if (reserve::is_any_capture_open()) return RescueOutcome::InCapture;
  if (ranks::any_collective_runs()) return RescueOutcome::CollectiveUnfinished;
  return std::nullopt;
}

bool is_helper_thread() { return is_helper; }

void wait_for_helper() { wait_while(request.stage, kEmptying, from_now(2 * kSecond)); }

}  // namespace cuguard::rescue
