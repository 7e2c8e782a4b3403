// Which real function a hooked call goes to. Two major versions of a library can be loaded at once,
// so an exported hook chooses by its caller, and a look-up gets a stub bound to what it found.
#pragma once

#include "base/process.h"
#include "base/word_map.h"
#include "hooks/table.h"

namespace cuguard::hooks {

struct Route {
  const Hook* hook;
  Word real;  ///< 0 when no loaded library has the function.
};

inline constinit std::array<Route, arch::kBoundStubs> bound_routes{};
/// By return address and hook.
inline constinit WordMap<13> known_routes;

/// What the loader would have bound `caller` to without the shim, or else any loaded definition.
/// `strictly` leaves out the latter.
Word find_real(const Hook& hook, Word caller, bool strictly = false);

Word learn_route(const Hook& hook, Word caller, uint64_t key);

inline Route route_of(uint32_t index, Word caller) {
  if (index >= arch::kFirstBoundIndex) return bound_routes[index - arch::kFirstBoundIndex];
  const uint64_t key = caller * arch::kFirstBoundIndex + index;
  const Word real = known_routes.find(key);
  return {&kHooks[index], real != 0 ? real : learn_route(kHooks[index], caller, key)};
}

/// A stub that hooks `real`; or `real` itself when it is the shim's already, or no stub is left.
Word bind(const Hook& hook, Word real);

}  // namespace cuguard::hooks
