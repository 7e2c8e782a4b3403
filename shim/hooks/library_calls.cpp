#include "hooks/library_calls.h"

#include "cuguard/status.h"
#include "hooks/allocations.h"
#include "hooks/failure.h"
#include "hooks/recording.h"
#include "hooks/startup.h"
#include "hooks/versions.h"
#include "reserve/gate.h"
#include "stacks/modules.h"

namespace cuguard::hooks {
namespace {

using namespace format;

/// More than any handle or plan was seen to need beside its own allocations.
constexpr uint64_t kAlmostNothing = 128 * kMiB;

/// cuFFT can starve with no failed driver call to show for it, and then says "internal error".
bool failed_for_memory(const Hook& hook, const Call& call, int status) {
  if (call.inner_status == CUDA_ERROR_OUT_OF_MEMORY || is_out_of_memory(hook.library, status)) {
    return true;
  }
  const char* name = status_name(hook.library, status);
  const bool blames_arguments =
      name != nullptr &&
      (contains(name, "INVALID") || contains(name, "BAD_PARAM") || contains(name, "NOT_SUPPORTED"));
  return !blames_arguments && record::read_free(driver::current_place().device) < kAlmostNothing;
}

/// Each loaded cuFFT numbers its own plans.
Word plan_key(const Invocation& invocation, uint64_t plan) {
  const stacks::Module* module = stacks::module_at(invocation.real);
  return (module != nullptr ? module->start : 0) + (plan << 48U) + (plan >> 16U) + 1;
}

int perform(Invocation& invocation, Call& call) {
  const Hook& hook = invocation.hook;
  if (hook.library == Library::Driver) return allocate_or_free(invocation);
  if (hook.action == Action::DestroyPlan)
    reserve::remove_plan(plan_key(invocation, call.arguments[0]));
  int status = invocation.forward();
  const bool can_repeat = hook.action == Action::Plan || hook.action == Action::Handle;
  if (status != 0 && can_repeat && failed_for_memory(hook, call, status))
    rescue_call(invocation, status);
  return status;
}

}  // namespace

void settle_memory(const Invocation& invocation, const reserve::Meter& meter, Call& call) {
  const int device = driver::current_place().device;
  call.free_after_bytes = record::read_free(device);
  if (call.device == kNoDevice && device != kNoDevice) {
    call.device = static_cast<int8_t>(device);  // The call made the context.
    note_first_use(call);
  }
  const reserve::Owner owner = caller_of(invocation).owner;
  if (invocation.hook.library <= Library::Runtime || owner.is_application() ||
      device != call.device)
    return;
  reserve::book(device, owner, meter.unexplained(call.free_after_bytes));
  reserve::warn_if_reserve_is_spent(device, call.free_after_bytes);
}

int record_library_call(Invocation& invocation) {
  const Hook& hook = invocation.hook;
  const bool is_rare = !is_hot(hook.action);
  const Recording recording(invocation, is_rare ? record::Ring::Rare : record::Ring::Hot);
  const Presence presence(invocation);
  Call& call = recording.call();
  const reserve::Meter meter(call.device, call.free_bytes);
  const uint64_t plans_before = reserve::totals(call.device).plans;
  recording.enter();
  const int status = perform(invocation, call);
  if (is_rare) settle_memory(invocation, meter, call);
  recording.leave(status);

  if (hook.action == Action::Init) note_driver_start(status);
  if (status != 0) {
    judge_failure(invocation, call);
  } else if (hook.action == Action::Plan) {
    const uint64_t plans = reserve::totals(call.device).plans;
    reserve::add_plan(plan_key(invocation, call.arguments[0]), call.device,
                      plans - std::min(plans, plans_before), caller_of(invocation).origin);
  }
  if (status == 0 && (hook.action == Action::Plan || hook.action == Action::Handle)) {
    note_version_once(invocation);
  }
  return status;
}

}  // namespace cuguard::hooks
