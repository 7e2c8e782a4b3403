// The application's own lack of GPU memory, by its reason, in words.
#include <fmt/core.h>

#include <algorithm>

#include "render/memory.h"
#include "render/wording/wording.h"

namespace cuguard::tool {
namespace {

std::string request_text(const Shortage& shortage) {
  return shortage.requested != 0 ? "allocation of " + size_text(shortage.requested) : "allocation";
}

std::string kept_text(const ProcessContext& c, const KeptMemory& kept, std::string_view noun) {
  return fmt::format(
      "{} in {}, made{}", size_text(kept.bytes), counted(kept.count, noun),
      at(site_text(c.record.stack(kept.native_stack, kept.python_stack), c.symbols, 2)));
}

std::string largest_text(const ApplicationOutOfMemory& e, const ProcessContext& c) {
  if (const auto& largest = e.overuse.largest)
    return "The largest share that was followed: " + kept_text(c, *largest, "tensor");
  return e.shortage.ledger ? largest_site(c, *e.shortage.ledger, format::HolderKind::Application)
                           : "";
}

Wording word_reason(std::monostate, const ApplicationOutOfMemory& e, const ProcessContext& c) {
  Wording result = shortage_opening(
      c, e.shortage,
      fmt::format("the application's own {} did not fit on the GPU", request_text(e.shortage)),
      e.exceeds_the_card
          ? "check how that line computes its size: it asks for more than the whole card, so no "
            "setting helps."
          : "use less GPU memory: a smaller batch, activation checkpointing or lower precision.");
  if (e.refused_by_framework)
    result.add(
        "The framework refused it without asking the driver: it was past a limit of its own.");
  if (!e.exceeds_the_card) result.add(largest_text(e, c));
  return result;
}

Wording word_reason(const Leak& leak, const ApplicationOutOfMemory& e, const ProcessContext& c) {
  Wording result = shortage_opening(
      c, e.shortage,
      leak.step_bytes != 0
          ? fmt::format("a leak of {} in each step filled the GPU", size_text(leak.step_bytes))
          : "memory that was never freed grew until it filled the GPU",
      c.process.fact(format::fact::kPython).empty()
          ? "free what that line allocates, or reuse it."
          : "find what keeps that line's results. It is usually a loss or a metric that is summed "
            "or "
            "stored with its autograd graph (use .detach() or .item()), a list of outputs (move "
            "them "
            "to the CPU), or evaluation without torch.no_grad().");
  result.add(fmt::format("{} grew steadily by {} in the last {}, from {}.",
                         leak.of_tensors ? "Live tensors" : "What it took from the driver",
                         size_text(leak.growth.bytes), duration_text(seconds(leak.growth.duration)),
                         size_text(leak.growth.start_bytes)));
  result.add((leak.of_tensors ? "Still alive: at least " : "Still held: ") +
             kept_text(c, leak.kept, leak.of_tensors ? "tensor" : "block"));
  if (!leak.of_tensors)
    result.add("Under a caching allocator, that line may only be where the cache grew.");
  return result;
}

Wording word_reason(const Capped& cap, const ApplicationOutOfMemory& e, const ProcessContext& c) {
  const char* remedy =
      cap.framework == kPyTorch
          ? "raise the fraction given to torch.cuda.set_per_process_memory_fraction, or remove the "
            "call."
      : cap.framework == kJax
          ? "raise XLA_PYTHON_CLIENT_MEM_FRACTION, which is 0.75 unless it is set."
      : cap.framework == kCuPy ? "raise CUPY_GPU_MEMORY_LIMIT, or the pool's set_limit()."
                               : "raise the memory_limit of TensorFlow's logical device, or use "
                                 "TF_FORCE_GPU_ALLOW_GROWTH=true in its place.";
  Wording result = shortage_opening(
      c, e.shortage,
      fmt::format("an {} hit {}'s own limit{}", request_text(e.shortage), cap.framework,
                  cap.limit != 0 ? " of " + size_text(cap.limit) : ""),
      remedy);
  result.add("The framework refused it without asking the driver.");
  result.add(largest_text(e, c));
  return result;
}

Wording word_reason(const OtherFramework& other, const ApplicationOutOfMemory& e,
                    const ProcessContext& c) {
  const char* otherwise =
      other.holder == kPyTorch ? "free PyTorch's tensors and call torch.cuda.empty_cache() first."
      : other.holder == kCuPy
          ? "free CuPy's arrays and call cupy.get_default_memory_pool().free_all_blocks() first."
      : other.holder == kJax
          ? "keep less in JAX, which never gives memory back: lower XLA_PYTHON_CLIENT_MEM_FRACTION."
          : "keep less in TensorFlow, or hide the GPU from it: tf.config.set_visible_devices([], "
            "\"GPU\").";
  return shortage_opening(
      c, e.shortage,
      fmt::format("{} had taken {} of the GPU, and left {} no room for an {}", other.holder,
                  size_text(other.bytes), other.asker, request_text(e.shortage)),
      other.setting.empty()
          ? otherwise
          : fmt::format(
                "set {} so that {} takes only what it uses, and not most of the card at its "
                "first operation.",
                other.setting, other.holder));
}

Wording word_reason(const Fragmentation& cache, const ApplicationOutOfMemory& e,
                    const ProcessContext& c) {
  const char* otherwise =
      cache.in_private_pools > cache.idle / 2
          ? "let graphs share one pool (the pool argument of torch.cuda.graph), or delete those "
            "that are no longer replayed."
          : "make long-lived tensors before the first step, and keep the work on few streams: each "
            "has a cache of its own.";
  Wording result = shortage_opening(
      c, e.shortage,
      fmt::format("an {} did not fit, though {} lay idle in the fragmented cache",
                  request_text(e.shortage), size_text(cache.idle)),
      cache.setting.empty() ? otherwise
                            : fmt::format("set {} so that the idle pieces can be put together.",
                                          shell_setting(cache.setting)));
  result.add(fmt::format(
      "Tensors took {} of the {} that were cached{}{}.", size_text(cache.live),
      size_text(cache.live + cache.idle),
      cache.largest_free ? "; the largest free block was " + size_text(*cache.largest_free) : "",
      cache.in_private_pools != 0
          ? fmt::format("; {} were idle in private pools", size_text(cache.in_private_pools))
          : ""));
  return result;
}

Wording word_reason(const Spike& spike, const ApplicationOutOfMemory& e, const ProcessContext& c) {
  Wording result = shortage_opening(
      c, e.shortage,
      fmt::format("one step needed at least {}, where the others had peaked at {}",
                  size_text(spike.demand), size_text(spike.level)),
      "find what was larger in that step, usually an unusually long sample or an evaluation batch: "
      "cap or split it, or batch by size.");
  result.add(fmt::format("Memory had been steady for {}.", duration_text(spike.steady_for)));
  result.add(largest_text(e, c));
  return result;
}

}  // namespace

template <>
Wording word(const ApplicationOutOfMemory& e, const ProcessContext& c) {
  return std::visit([&](const auto& reason) { return word_reason(reason, e, c); },
                    e.overuse.reason);
}

}  // namespace cuguard::tool
