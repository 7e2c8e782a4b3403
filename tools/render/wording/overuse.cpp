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

template <typename Made>
const Stack& stack_of(const ProcessContext& c, const Made& made) {
  return c.particulars.allocations.at({made.native_stack, made.python_stack});
}

std::string kept_text(const ProcessContext& c, const KeptMemory& kept, std::string_view noun) {
  return fmt::format("{} in {}, made{}", size_text(kept.bytes), counted(kept.count, noun),
                     at(site_text(stack_of(c, kept), c.symbols, 2)));
}

std::string made_at(const ProcessContext& c, const KeptMemory& kept) {
  return site_text(stack_of(c, kept), c.symbols);
}

std::string largest_text(const ApplicationOutOfMemory& e, const ProcessContext& c) {
  if (const auto& largest = e.overuse.largest) {
    const std::string site = at(made_at(c, *largest));
    return largest->count == 1
               ? fmt::format("The largest tensor: {}, made{}", size_text(largest->bytes), site)
               : fmt::format("The line that holds most: {} in {}, made{}",
                             size_text(largest->bytes), counted(largest->count, "tensor"), site);
  }
  return largest_site(c);
}

/// What the live tensors are, or else where most of them were made.
void add_holdings(Wording& result, const ApplicationOutOfMemory& e, const ProcessContext& c) {
  constexpr uint64_t kShownShare = 16;
  constexpr size_t kShownLines = 2;
  const Holdings& held = e.overuse.holdings;
  const uint64_t least = std::max(held.live / kShownShare, kMiB);
  const bool is_one_tensor = e.overuse.largest && e.overuse.largest->count == 1 &&
                             e.overuse.largest->bytes > held.activations / 2;
  if (const auto& caught = c.particulars.caught) {
    result.add(largest_text(e, c));
    result.add(
        fmt::format("That call had already ended in an earlier {}, yet its tensors are alive.",
                    caught->exception.type));
  } else if (held.activations >= least && !is_one_tensor) {
    result.add(
        fmt::format("What the forward pass made, such as saved activations, takes at least {} of "
                    "the {} in tensors{}.",
                    size_text(held.activations), size_text(held.live),
                    held.is_recomputed ? "" : ", and none was made under checkpointing"));
  } else {
    result.add(largest_text(e, c));
  }
  Lines others;
  if (held.of_backward >= least)
    others.push_back("the backward pass made " + size_text(held.of_backward));
  if (held.of_optimizer >= least)
    others.push_back("the optimizer made " + size_text(held.of_optimizer));
  if (!others.empty()) result.add("Of the live tensors, " + join(others, ", and ") + ".");
  if (held.since_start < least) return;
  Lines parts;
  for (const KeptMemory& kept : held.oldest) {
    if (parts.size() == kShownLines) break;
    parts.push_back(size_text(kept.bytes) + " from " + made_at(c, kept));
  }
  result.add(fmt::format("At least {} has been held since before the first step: {}",
                         size_text(held.since_start), join(parts, ", and ")));
  result.differences.push_back({.against = Against::Start,
                                .what = "live-bytes",
                                .site = made_at(c, held.oldest[0]),
                                .usual = static_cast<double>(held.since_start),
                                .now = static_cast<double>(held.live)});
}

std::string general_remedy(const ApplicationOutOfMemory& e, const ProcessContext& c) {
  const Holdings& held = e.overuse.holdings;
  if (e.exceeds_the_card) {
    return "that line asks for more than the whole card at once, so no setting helps. Check its "
           "shapes for a broadcast by mistake or an overlong input, or compute it in chunks.";
  }
  if (c.particulars.caught) {
    return "free what the failed call left. An exception that is kept holds its frames' tensors: "
           "delete any variable that has it. In a notebook, restart the kernel, or run a cell that "
           "fails in another way, such as 1/0, and then gc.collect().";
  }
  if (e.overuse.burden == Burden::Checkpoint) {
    return fmt::format(
        "the checkpoint that was read at {} still takes {} of the GPU. Load it with "
        "map_location=\"cpu\", and delete it after load_state_dict.",
        made_at(c, *held.checkpoint), size_text(held.checkpoint->bytes));
  }
  if (e.overuse.burden == Burden::Optimizer) {
    return "the optimizer's state does not fit beside the weights and gradients, whatever the "
           "batch. "
           "Use a fused or 8-bit optimizer, train fewer parameters, or shard them (FSDP, ZeRO).";
  }
  if (e.overuse.burden == Burden::Model) {
    return "what the job loads at its start fills the card. Load less to the GPU, use lower "
           "precision, "
           "or spread it over several cards.";
  }
  if (e.overuse.burden != Burden::Activations)
    return "use less GPU memory: a smaller batch, activation checkpointing or lower precision.";
  if (held.is_recomputed) return "use a smaller batch or shorter inputs, and accumulate gradients.";
  return fmt::format(
      "use activation checkpointing or a smaller batch, or torch.no_grad() if no "
      "backward pass follows.{}",
      held.is_of_hugging_face ? " This model skips checkpointing in evaluation mode: "
                                "if you have enabled it, call model.train()."
                              : "");
}

Wording word_reason(std::monostate, const ApplicationOutOfMemory& e, const ProcessContext& c) {
  Wording result = shortage_opening(
      c, e.shortage,
      fmt::format("the job's own {} did not fit on the GPU", request_text(e.shortage)),
      general_remedy(e, c));
  if (e.refused_by_framework) result.add("The framework gave up without asking the driver.");
  if (!e.exceeds_the_card) add_holdings(result, e, c);
  return result;
}

Wording word_reason(const GrowingRequest& growing, const ApplicationOutOfMemory& e,
                    const ProcessContext& c) {
  const RisingRequest& request = growing.request;
  const Stack& stack = stack_of(c, request);
  Wording result = shortage_opening(
      c, e.shortage,
      fmt::format("one line's request grew {} in a row, from {} to {}, until the GPU was full",
                  counted(request.rises, "time"), size_text(request.first_bytes),
                  size_text(request.bytes)),
      "find what that line gathers. It is usually results that are concatenated on the GPU, batch "
      "after batch: reduce each batch first, or move it to the CPU. If the input itself grows, cap "
      "it.");
  const std::string site = site_text(stack, c.symbols);
  const PythonFrame* inner =
      stack.python.empty() || is_own(stack.python[0]) ? nullptr : &stack.python[0];
  result.add(fmt::format("The request that grows is made{}{}", at(site),
                         inner != nullptr ? ", inside " + inner->function : ""));
  result.differences.push_back({.what = "request-bytes",
                                .site = site,
                                .usual = static_cast<double>(request.first_bytes),
                                .now = static_cast<double>(request.bytes)});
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
            "or stored with its autograd graph (use .detach() or .item()), a list of outputs (move "
            "them to the CPU), or evaluation without torch.no_grad().");
  result.add(fmt::format("{} grew steadily by {} in the last {}, from {}.",
                         leak.of_tensors ? "Live tensors" : "The job's allocations",
                         size_text(leak.growth.bytes), duration_text(seconds(leak.growth.duration)),
                         size_text(leak.growth.start_bytes)));
  result.add((leak.of_tensors ? "Still alive: at least " : "Still held: ") +
             kept_text(c, leak.kept, leak.of_tensors ? "tensor" : "block"));
  if (!leak.of_tensors)
    result.add("Under a caching allocator, that line may only be where the cache grew.");
  return result;
}

Wording word_reason(const GrowingPeak& growing, const ApplicationOutOfMemory& e,
                    const ProcessContext& c) {
  const auto& [growth, steps] = growing.peaks;
  Wording result = shortage_opening(
      c, e.shortage,
      fmt::format("each step needed {} more than the one before, until the GPU was full",
                  size_text(growth.bytes / steps)),
      "find what makes each step do more than the last. It is usually a hook or a callback that is "
      "added in every step, a history that is computed on as a whole, or inputs that get longer.");
  result.add(fmt::format("A step's peak rose from {} to {} in {}, and each step freed that again.",
                         size_text(growth.start_bytes),
                         size_text(growth.start_bytes + growth.bytes), counted(steps, "step")));
  result.add(largest_text(e, c));
  return result;
}

Wording word_reason(const Capped& cap, const ApplicationOutOfMemory& e, const ProcessContext& c) {
  const std::string remedy =
      cap.framework == kPyTorch
          ? "raise the fraction given to torch.cuda.set_per_process_memory_fraction, or remove the "
            "call."
      : cap.framework == kJax
          ? fmt::format(
                "raise {}: the card has room for up to {:.2f}. Or make that computation smaller.",
                cap.variable, cap.most_fraction)
      : cap.framework == kCuPy ? "raise CUPY_GPU_MEMORY_LIMIT, or the pool's set_limit()."
                               : "raise the memory_limit of TensorFlow's logical device, or use "
                                 "TF_FORCE_GPU_ALLOW_GROWTH=true in its place.";
  Wording result = shortage_opening(
      c, e.shortage,
      fmt::format("an {} hit {}'s own limit{}", request_text(e.shortage), cap.framework,
                  cap.limit != 0 ? " of " + size_text(cap.limit) : ""),
      remedy);
  // An arena is one block, which says nothing of the arrays inside it.
  if (e.overuse.largest) result.add(largest_text(e, c));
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

std::string spike_summary(const Spike& spike) {
  const std::string demand = size_text(spike.demand);
  const std::string level = size_text(spike.level);
  if (spike.step == 0)
    return fmt::format("one step needed at least {}, where the others had peaked at {}", demand,
                       level);
  if (spike.is_after_loop)
    return fmt::format("the work after step {} needed at least {}; the steps had peaked at {}",
                       count_text(spike.step), demand, level);
  return fmt::format("step {} needed at least {}; the {} before it peaked at {}",
                     count_text(spike.step), demand, count_text(spike.step - 1), level);
}

Wording word_reason(const Spike& spike, const ApplicationOutOfMemory& e, const ProcessContext& c) {
  Wording result = shortage_opening(
      c, e.shortage, spike_summary(spike),
      e.exceeds_the_card || c.particulars.caught ? general_remedy(e, c)
      : spike.is_after_loop
          ? "give that work a smaller batch, and run it under torch.no_grad() if it only evaluates."
          : "the usual reason is one sample that is far longer than the others, or an "
            "evaluation batch. Truncate or split it, or batch by length.");
  if (spike.step == 0)
    result.add(fmt::format("Memory had been steady for {}.", duration_text(spike.steady_for)));
  add_holdings(result, e, c);
  return result;
}

}  // namespace

template <>
Wording word(const ApplicationOutOfMemory& e, const ProcessContext& c) {
  return std::visit([&](const auto& reason) { return word_reason(reason, e, c); },
                    e.overuse.reason);
}

}  // namespace cuguard::tool
