#include "analysis/mismatch.h"

#include <fmt/core.h>

#include <algorithm>

#include "analysis/describe.h"

namespace cuguard::tool {
namespace {

/// What the ranks of one collective must agree on.
struct Signature {
  std::string_view operation;
  std::optional<uint64_t> count, type, root, reduction;
  auto operator<=>(const Signature&) const = default;
};

Signature signature_of(const Process& process, const Call& call) {
  std::string_view name = process.function(call.function).name;
  if (name.starts_with("pnccl")) name.remove_prefix(1);
  if (name.ends_with("Config")) name.remove_suffix(sizeof "Config" - 1);
  if (name == "ncclBcast") name = "ncclBroadcast";
  // A reduction that the application defines has a number of its own on each rank.
  constexpr uint64_t kBuiltInReductions = 5;
  auto reduction = process.argument(call, "op");
  if (reduction) reduction = std::min(*reduction, kBuiltInReductions);
  return {name, process.argument(call, "count"), process.argument(call, "type"),
          process.argument(call, "root"), reduction};
}

double entry_time(const Mismatch::Side& side) {
  return side.processes[0]->shared_time(seconds(side.call.time));
}

std::optional<Mismatch> among_collectives(const Group& group) {
  std::map<uint32_t, std::map<Signature, Mismatch::Side>> by_sequence;
  for (const Member& member : group.members) {
    for (const Call& call : member.calls) {
      if (member.process->function(call.function).note.kind != FunctionKind::Collective ||
          call.sequence == 0)
        continue;
      Mismatch::Side& side = by_sequence[call.sequence][signature_of(*member.process, call)];
      if (side.processes.empty()) side.call = call;
      side.processes.push_back(member.process);
    }
  }
  for (auto& [sequence, sides] : by_sequence) {
    if (sides.size() < 2) continue;
    Mismatch mismatch{.group = &group};
    for (auto& [signature, side] : sides) mismatch.sides.push_back(std::move(side));
    std::ranges::sort(mismatch.sides, {}, [](const Mismatch::Side& side) {
      return std::pair(SIZE_MAX - side.processes.size(), side.processes[0]->rank);
    });
    mismatch.time = std::max(entry_time(mismatch.sides[0]), entry_time(mismatch.sides[1]));
    const uint64_t later = uint64_t{sequence} + 2;
    mismatch.survived = std::ranges::all_of(group.members, [&](const Member& member) {
      return member.finished_collectives() >= later || (!member.wait && !member.process->died());
    });
    return mismatch;
  }
  return std::nullopt;
}

std::optional<Mismatch> among_transfers(const Group& group) {
  for (const Member& sender : group.members) {
    for (const Call& send : sender.calls) {
      if (sender.process->function(send.function).note.kind != FunctionKind::Send) continue;
      const Member* receiver =
          group.member(static_cast<int>(sender.process->argument(send, "peer").value_or(0)));
      if (receiver == nullptr) continue;
      for (const Call& receive : receiver->calls) {
        const Process& process = *receiver->process;
        if (receive.sequence != send.sequence ||
            process.function(receive.function).note.kind != FunctionKind::Receive ||
            process.argument(receive, "peer") != static_cast<uint64_t>(sender.entry->rank)) {
          continue;
        }
        const Signature sent = signature_of(*sender.process, send);
        const Signature expected = signature_of(process, receive);
        if (sent.count == expected.count && sent.type == expected.type) continue;
        Mismatch mismatch{.group = &group,
                          .sides = {{{sender.process}, send}, {{&process}, receive}}};
        mismatch.time = std::max(entry_time(mismatch.sides[0]), entry_time(mismatch.sides[1]));
        return mismatch;
      }
    }
  }
  return std::nullopt;
}

}  // namespace

std::vector<Mismatch> find_mismatches(const std::vector<Group>& groups) {
  std::vector<Mismatch> found;
  for (const Group& group : groups) {
    auto mismatch = among_collectives(group);
    if (!mismatch) mismatch = among_transfers(group);
    if (mismatch) found.push_back(std::move(*mismatch));
  }
  std::ranges::stable_sort(found, {}, &Mismatch::time);
  return found;
}

Finding explain_mismatch(const Mismatch& mismatch, Symbols& symbols) {
  const auto& sides = mismatch.sides;
  const Signature one = signature_of(*sides[0].processes[0], sides[0].call);
  const Signature other = signature_of(*sides[1].processes[0], sides[1].call);
  const bool transfer = sides[0].processes[0]->argument(sides[0].call, "peer").has_value();
  const std::string_view difference = one.operation != other.operation && !transfer ? "operation"
                                      : one.count != other.count                    ? "count"
                                      : one.type != other.type                      ? "type"
                                      : one.root != other.root                      ? "root"
                                                                                    : "reduction";
  Finding finding{.cause = Cause::CollectiveMismatch};
  finding.summary = fmt::format("the ranks disagree on the {} of {} #{}", difference,
                                transfer ? "transfer" : "collective", sides[0].call.sequence);
  constexpr size_t kShown = 4;
  for (size_t index = 0; index < std::min(sides.size(), kShown); ++index) {
    const Process& process = *sides[index].processes[0];
    Record record(process);
    const Stack stack = record.stack(sides[index].call);
    finding.add(fmt::format("{} called {}", names_text(sides[index].processes),
                            call_text(process, sides[index].call)));
    finding.site = site_text(stack, symbols, 1);
    if (!finding.site.empty()) finding.add("  at " + site_text(stack, symbols));
  }
  if (sides.size() > kShown)
    finding.add(fmt::format("There are {} more versions of the call.", sides.size() - kShown));
  finding.add(fmt::format("The communicator has {}.",
                          counted(static_cast<uint64_t>(mismatch.group->size), "rank")));
  if (sides.size() == 2 && sides[1].processes.size() == 1 && sides[0].processes.size() > 1) {
    finding.process = sides[1].processes[0];
    finding.rank = finding.process->rank;
    finding.time = seconds(sides[1].call.time);
  }
  finding.remedy =
      "make every rank issue the same collectives, with the same shapes, in the same order. Look "
      "at those "
      "lines for a branch that depends on the rank or on its data.";
  return finding;
}

}  // namespace cuguard::tool
