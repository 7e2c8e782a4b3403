// Mismatched collectives and transfers in words.
#include "render/wording/mismatch.h"

#include <fmt/core.h>

namespace cuguard::tool {
namespace {

using Side = Mismatch::Side;

std::string place_text(const Divergence::Origin& origin, Symbols& symbols, size_t depth) {
  const std::string site = site_text(origin.stack, symbols, depth);
  return origin.is_nearby ? "in a backward pass, at or after " + site
         : site.empty()   ? ""
                          : "at " + site;
}

void add_side(Wording& wording, const Side& side, const Divergence::Origin& origin,
              Symbols& symbols) {
  const Process& process = *side.processes[0];
  if (!side.call) {
    return wording.add(fmt::format(
        "{} made another call, which the record no longer holds{}", names_text(side.processes),
        side.usual ? "; from that line it otherwise called " + call_text(process, *side.usual)
                   : ""));
  }
  wording.add(fmt::format("{} called {}{}", names_text(side.processes),
                          call_text(process, *side.call),
                          side.is_new ? ", for the first time" : ""));
  if (const std::string place = place_text(origin, symbols, 3); !place.empty())
    wording.add("  " + place);
}

void add_branching(Wording& wording, const Mismatch& mismatch, const RunContext& c) {
  const auto& sides = mismatch.sides;
  const Divergence& divergence = c.particulars.divergence;
  wording.add(
      fork_text(divergence, names_text(sides[0].processes), names_text(sides[1].processes)));
  if (!divergence.branching) return;
  const auto& calls = mismatch.branching->calls;
  const auto place = [&](size_t index) {
    return place_text((*divergence.branching)[index], c.symbols, 1);
  };
  wording.add(
      fmt::format("Their paths had parted at #{}, which was of equal size and so went unnoticed: "
                  "{} made it {}, "
                  "and {} {}.",
                  calls[0].sequence, names_text(sides[0].processes), place(0),
                  names_text(sides[1].processes), place(1)));
}

void add_reason(Wording& wording, const Mismatch& mismatch, const Divergence& divergence) {
  if (divergence.caught) return wording.add(lone_catch_text(divergence));
  if (const auto& resized = divergence.resized) {
    const Processes& changed = mismatch.sides[resized->side].processes;
    return wording.add(
        fmt::format("{} changed: from that line it had last called {}. {} kept to an earlier size.",
                    capitalized(names_text(changed)), call_text(*changed[0], resized->before),
                    capitalized(names_text(mismatch.sides[1 - resized->side].processes))));
  }
  if (divergence.is_one_path) {
    return wording.add(mismatch.difference() == Mismatch::Field::Count
                           ? "They called it from the same line, with tensors of different sizes."
                           : "They called it from the same line.");
  }
  if (divergence.loner) {
    return wording.add(fmt::format(
        "Only {} made such a call{}. Usually a rank is ahead, since it skipped a step or its data "
        "ran out early{}, or it alone stops, logs, evaluates or saves.",
        names_text(mismatch.sides[*divergence.loner].processes),
        mismatch.sides[*divergence.loner].is_new ? "" : ", which is no part of its usual steps",
        divergence.fork ? "" : " or has another size"));
  }
  if (const auto stray = mismatch.stray_side(); stray && !mismatch.extra_side()) {
    wording.add(fmt::format("{} left the order of its earlier steps.",
                            capitalized(names_text(mismatch.sides[*stray].processes))));
  }
  wording.add(usual_reason(divergence.issuer));
}

std::string mismatch_remedy(const Mismatch& mismatch, const Divergence& divergence) {
  if (mismatch.is_transfer) {
    return fmt::format(
        "give each receive the size and type of its send. {}",
        divergence.resized && mismatch.difference() == Mismatch::Field::Count
            ? "The size changes from one transfer to the next, so send the shape ahead of every "
              "tensor, or pad all of them to one shape."
            : "Check that both ranks take their transfers in the same order, and send the shape "
              "ahead of a tensor whose size can change.");
  }
  if (divergence.is_one_path && mismatch.difference() == Mismatch::Field::Count) {
    return "give that line tensors of the same shapes on every rank: pad them to a common size, or "
           "keep the batches equal, with no sample dropped and no short last batch. If the line "
           "runs in a loop, every rank must also make the same number of turns.";
  }
  if (divergence.is_one_path && mismatch.difference() == Mismatch::Field::Type)
    return "cast that line's tensors to the same type on every rank.";
  std::string remedy =
      "make every rank issue the same collectives, with the same shapes, in the same order. ";
  if (!divergence.loner || divergence.is_one_path)
    return remedy + "Look at those lines for a branch that depends on the rank or on its data.";
  return remedy + fmt::format(
                      "On the way of {} to its line, look for a branch or a continue that depends "
                      "on the rank or on its data, and take it on every rank or on none.",
                      names_text(mismatch.sides[*divergence.loner].processes));
}

ShownDifference difference_of(const Mismatch& mismatch, const RunContext& c) {
  // The rule puts the rank to look at first.
  const size_t odd = mismatch.sides[0].processes[0] == c.blame.witnesses[0] ? 0 : 1;
  const auto text = [](const Side& side) {
    const std::optional<Call>& call = side.call ? side.call : side.usual;
    return call ? call_text(*side.processes[0], *call) : "another call";
  };
  return {.against = Against::OtherRanks,
          .what = mismatch.is_transfer ? "transfer" : "collective",
          .site = site_text(c.blame.site, c.symbols),
          .usual = text(mismatch.sides[1 - odd]),
          .now = text(mismatch.sides[odd])};
}

}  // namespace

std::string fork_text(const Divergence& divergence, const std::string& first,
                      const std::string& second) {
  if (!divergence.fork) return {};
  const auto& [left, right] = *divergence.fork;
  return fmt::format("Their paths part in {}: {} at {}:{}, and {} at line {}.", left.function,
                     first, base_name(left.file), left.line, second, right.line);
}

std::string lone_catch_text(const Divergence& divergence) {
  const auto& caught = divergence.caught;
  if (!caught) return {};
  return fmt::format("Before that, {} alone caught {}{}, and may have skipped a step.",
                     short_name(*divergence.catcher), exception_text(caught->exception, 160),
                     at(python_site(caught->exception.traceback, 1)));
}

std::string usual_reason(Issuer issuer) {
  if (issuer == Issuer::Saving) {
    return "It gathers the model for saving. With FSDP every rank must call state_dict() or the "
           "save, also when only one writes the file.";
  }
  if (issuer == Issuer::ShardedModule) {
    return "FSDP issues it for each wrapped module that runs. Usually one rank skipped a step or a "
           "module, or alone evaluates or saves the model.";
  }
  if (issuer != Issuer::BackwardPass) return {};
  return "The collective comes from a backward pass. With DDP, usually a parameter got no gradient "
         "on one rank (pass find_unused_parameters=True, or use every parameter in the loss), or "
         "one rank skipped a step.";
}

template <>
Wording word(const CollectiveMismatch& e, const RunContext& c) {
  constexpr std::array kFields = {"",
                                  "the operation of ",
                                  "the number of elements in ",
                                  "the type of ",
                                  "the root of ",
                                  "the reduction of "};
  const Divergence& divergence = c.particulars.divergence;
  const Mismatch& mismatch = e.mismatch;
  const auto& sides = mismatch.sides;
  Wording result{.remedy = mismatch_remedy(mismatch, divergence)};
  if (!mismatch.is_located()) {
    result.summary =
        fmt::format("the ranks disagree on one of their first {} collectives", mismatch.number);
    result.add(
        fmt::format("The checksums of the calls that {} and {} made differ. The record no longer "
                    "holds that call.",
                    names_text(sides[0].processes), names_text(sides[1].processes)));
    result.remedy =
        "run with TORCH_DISTRIBUTED_DEBUG=DETAIL, which stops at the first collective whose shapes "
        "differ.";
  } else {
    result.summary = fmt::format("the ranks disagree on {}{} #{}",
                                 kFields[static_cast<size_t>(mismatch.difference())],
                                 mismatch.is_transfer ? "transfer" : "collective", mismatch.number);
    for (size_t index = 0; index < divergence.sides.size(); ++index)
      add_side(result, sides[index], divergence.sides[index], c.symbols);
    if (sides.size() > kMostSidesTold)
      result.add(
          fmt::format("The call has {}.", counted(sides.size() - kMostSidesTold, "more version")));
    add_branching(result, mismatch, c);
    result.differences.push_back(difference_of(mismatch, c));
  }
  if (mismatch.finished && !mismatch.may_be_harmless)
    result.add(
        "NCCL let it through, so its result and all that was computed from it may be wrong.");
  add_reason(result, mismatch, divergence);
  result.add(fmt::format("The communicator has {}.",
                         counted(static_cast<uint64_t>(mismatch.group->size), "rank")));
  return result;
}

}  // namespace cuguard::tool
