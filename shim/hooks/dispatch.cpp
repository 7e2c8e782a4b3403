// Where every stub arrives.
#include "hooks/driver_calls.h"
#include "hooks/error_texts.h"
#include "hooks/failure.h"
#include "hooks/library_calls.h"
#include "hooks/lookups.h"
#include "hooks/nccl_calls.h"
#include "hooks/recording.h"
#include "hooks/severity.h"
#include "hooks/startup.h"

namespace cuguard::hooks {
namespace {

using format::Library;

/// For a caller that found the hook although its library is not there.
int not_initialised(Library library) {
  constexpr int kSetupFailed = 7;  // CUFFT_SETUP_FAILED
  if (library == Library::Cufft) return kSetupFailed;
  return library <= Library::Runtime || library == Library::Nccl ? kNotInitialised : 1;
}

/// The call is recorded all the same, so that `cuguard doctor` can try the shim on a login node.
int init_without_driver() { return kNotInitialised; }

bool is_plain(const Hook& hook) { return hook.action <= Action::Configure; }

__attribute__((always_inline)) inline int execute(Invocation& invocation) {
  const Recording recording(invocation, record::Ring::Hot);
  const Presence presence(invocation);
  recording.enter();
  const int status = invocation.forward();
  recording.leave(status);
  if (status != 0) [[unlikely]]
    judge_failure(invocation, recording.call());
  return status;
}

__attribute__((noinline)) int route_by_action(Invocation& invocation) {
  const Hook& hook = invocation.hook;
  if (!is_started()) [[unlikely]]
    start();
  if (!process.settings.enable) return invocation.forward();
  if (hook.action == Action::LookUp) return look_up_in_driver(invocation);
  if (hook.action == Action::ErrorText) return give_error_text(invocation);

  const bool is_outermost = !is_nested(invocation);
  if (is_outermost && is_recorded(hook.action) && open_record()) {
    if (is_plain(hook)) return execute(invocation);
    const bool is_memory = hook.action == Action::Allocate || hook.action == Action::Free;
    return hook.library == Library::Nccl && !is_memory ? record_nccl_call(invocation)
                                                       : record_library_call(invocation);
  }
  if (hook.library == Library::Driver) return watch_driver_call(invocation);
  if (is_outermost && hook.action == Action::AsyncError) return watch_async_error(invocation);
  return invocation.forward();
}

}  // namespace

extern "C" __attribute__((used, hot)) Word cuguard_dispatch(uint32_t index,
                                                            const arch::Entry& entry) {
  Route route = route_of(index, entry.return_address);
  if (route.real == 0) [[unlikely]] {
    const Hook& hook = *route.hook;
    if (hook.action != Action::Init) return static_cast<Word>(not_initialised(hook.library));
    route.real = reinterpret_cast<Word>(&init_without_driver);
  }
  Invocation invocation(route, entry);
  if (process.settings.enable && is_plain(*route.hook) && is_recording() &&
      !is_nested(invocation)) {
    return static_cast<unsigned>(execute(invocation));
  }
  return static_cast<unsigned>(route_by_action(invocation));
}

}  // namespace cuguard::hooks
