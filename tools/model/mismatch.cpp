#include "model/mismatch.h"

#include <algorithm>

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
  std::map<uint64_t, std::map<Signature, Mismatch::Side>> by_sequence;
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
    // One rank can finish a mismatched collective, and enter the next, before anything stalls.
    constexpr uint64_t kStepsToRecover = 2;
    const uint64_t later = sequence + kStepsToRecover;
    mismatch.survived = std::ranges::all_of(group.members, [&](const Member& member) {
      return member.confirmed_collectives() >= later || (!member.wait && !member.process->died());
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

bool Mismatch::is_transfer() const {
  return sides[0].processes[0]->argument(sides[0].call, "peer").has_value();
}

Mismatch::Field Mismatch::difference() const {
  const Signature one = signature_of(*sides[0].processes[0], sides[0].call);
  const Signature other = signature_of(*sides[1].processes[0], sides[1].call);
  if (one.operation != other.operation && !is_transfer()) return Field::Operation;
  if (one.count != other.count) return Field::Count;
  if (one.type != other.type) return Field::Type;
  return one.root != other.root ? Field::Root : Field::Reduction;
}

}  // namespace cuguard::tool
