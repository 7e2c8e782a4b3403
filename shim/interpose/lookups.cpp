#include "interpose/lookups.h"

#include "base/loader.h"
#include "interpose/routes.h"
#include "interpose/weak_references.h"
#include "lifecycle/set_up.h"
#include "lifecycle/startup.h"

namespace cuguard::interpose {
namespace {

using libraries::Invocation;

/// The tables know every signature up to this version.
constexpr int kNewestKnown = 13010;
constexpr uint64_t kPerThreadStreamFlag = 2;

/// A newer version may mean a signature that the tables do not know. It then has another address.
bool is_known_signature(const Invocation& invocation, void* found) {
  void* known = nullptr;
  int result = 0;
  arch::Entry question = invocation.entry;
  question.set_argument(1, word(&known));
  question.set_argument(2, kNewestKnown);
  question.set_argument(4, word(&result));
  return static_cast<int>(arch::forward(invocation.real, question, invocation.hook.words)) == 0 &&
         known == found;
}

/// Stands in for dlsym, whose caller is its own.
__attribute__((noinline)) void* look_up_hooked(void* handle, const char* name) {
  const Hook& hook = *libraries::find_hook(name);
  lifecycle::start_once();
  const Word caller = word(__builtin_return_address(0));
  Word real = word(real_dlsym()(handle, name));
  // The shim's own export must not make a library seem present.
  if (is_in_shim(real)) {
    real = find_real(hook, handle == RTLD_DEFAULT ? caller : 0, true);
    if (real == 0) return real_dlsym()(RTLD_NEXT, name);
  }
  return as<void>(real != 0 && process.settings.enable ? bind(hook, real) : real);
}

}  // namespace

// Sanitizer runtimes call dlsym before they are ready for instrumented code.
extern "C" __attribute__((used, no_sanitize("address", "thread", "undefined"))) Dlsym
cuguard_route_dlsym(void* handle, const char* name) {
  // dlopen has no hook, but a program must come here before it can call what it has opened.
  if (handle != RTLD_NEXT && handle != RTLD_DEFAULT) {
    unbind_weak_references(handle);
    lifecycle::note_lookup(name);
  }
  const bool is_hooked = handle != RTLD_NEXT && libraries::may_be_hooked(name) &&
                         libraries::find_hook(name) != nullptr;
  return is_hooked ? look_up_hooked : real_dlsym();
}

int look_up_in_driver(libraries::Invocation& invocation) {
  const int status = invocation.forward();
  const arch::Entry& entry = invocation.entry;
  const char* name = as<char>(entry.argument(0));
  void** found = as<void*>(entry.argument(1));
  const auto version = static_cast<int>(entry.argument(2));
  if (status != 0 || name == nullptr || found == nullptr || *found == nullptr) return status;
  const Hook* hook =
      libraries::find_driver_hook(name, version, (entry.argument(3) & kPerThreadStreamFlag) != 0);
  if (hook != nullptr && (version <= kNewestKnown || is_known_signature(invocation, *found))) {
    *found = as<void>(bind(*hook, word(*found)));
  } else {
    *found = as<void>(bind_rowless(word(*found)));
  }
  return status;
}

}  // namespace cuguard::interpose
