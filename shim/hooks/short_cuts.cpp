#include "hooks/short_cuts.h"

#include <utility>

#include "hooks/kernels.h"
#include "hooks/severity.h"

namespace cuguard::hooks {
namespace {

struct Target {
  Word real;
  Word stub;
  uint8_t kernel_at;
};

/// `Slots` functions that take `Words`.
template <Action Kind, size_t Slots, typename... Words>
class ShortCuts {
 public:
  static Word bind(const Hook& hook, Word real, Word stub) {
    constexpr auto kFunctions = []<size_t... Slot>(std::index_sequence<Slot...>) {
      return std::array{&call<Slot>...};
    }
    (std::make_index_sequence<Slots>());
    for (size_t slot = 0; slot < Slots; ++slot) {
      Target& target = targets[slot];
      if (!replace(target.stub, 0, stub) && load(target.stub) != stub) continue;
      store(target.kernel_at, hook.index_of[static_cast<size_t>(Role::Kernel)]);
      store(target.real, real);
      return word(kFunctions[slot]);
    }
    return stub;
  }

 private:
  template <size_t Slot>
  __attribute__((hot)) static int call(Words... words) {
    const Target& target = targets[Slot];
    Word kernel = 0;
    if constexpr (Kind != Action::Prepare) kernel = std::array{words...}[target.kernel_at];
    if (Kind == Action::Prepare || is_recent(Kind == Action::Launch ? kernel : load_key(kernel)))
        [[likely]] {
      const int status = as<int(Words...)>(target.real)(words...);
      if (Kind == Action::Launch && status == 0) note_launch(kernel);
      // None of these has had an effect when it fails, so the stub can ask again and see to the
      // answer.
      if (status == 0 || !is_notable(status)) [[likely]]
        return status;
    }
    return as<int(Words...)>(target.stub)(words...);
  }

  static inline constinit std::array<Target, Slots> targets{};
};

template <Action Kind, size_t Slots, typename... More>
using WithRegisters = ShortCuts<Kind, Slots, Word, Word, Word, Word, Word, Word, More...>;

}  // namespace

Word short_cut_for(const Hook& hook, Word real, Word stub) {
  constexpr size_t kPlainLaunchWords = 11;
  if (stub == real) return stub;
  if (hook.action == Action::Launch && hook.words == kPlainLaunchWords) {
    return WithRegisters<Action::Launch, 2, Word, Word, Word, Word, Word>::bind(hook, real, stub);
  }
  if (hook.words > arch::kRegisterArguments) return stub;
  switch (hook.action) {
    case Action::Launch:
      return WithRegisters<Action::Launch, 2>::bind(hook, real, stub);
    case Action::LoadKernel:
      return WithRegisters<Action::LoadKernel, 12>::bind(hook, real, stub);
    case Action::Prepare:
    case Action::Poll:
      return WithRegisters<Action::Prepare, 6>::bind(hook, real, stub);
    default:
      return stub;
  }
}

}  // namespace cuguard::hooks
