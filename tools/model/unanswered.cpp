#include "model/unanswered.h"

#include <algorithm>

#include "reader/parallel.h"

namespace cuguard::tool {
namespace {

bool has_open_operation(const Member& member) {
  return member.entry->untracked == 0 && member.finished < member.entry->operations;
}

/// `entered` is the last collective that every member has entered.
bool lacks_a_peer(const Group& group, const Member& member, const Call& call, uint64_t entered) {
  const FunctionKind kind = member.process->function(call.function).note.kind;
  if (kind == FunctionKind::Collective) return call.sequence > entered;
  const Member* peer =
      group.member(static_cast<int>(member.process->argument(call, "peer").value_or(0)));
  if (peer == nullptr) return false;
  const format::Peer counts = peer->counts_with(member.entry->rank);
  return call.sequence > (kind == FunctionKind::Send ? counts.receives : counts.sends);
}

uint64_t may_have_finished(const Group& group, const Member& member, uint64_t entered) {
  uint64_t finished = member.entry->operations;
  Record(*member.process).each_call(format::SectionKind::CollectiveCalls, [&](const Call& call) {
    if (!member.has_finished(call) && member.process->argument(call, "comm") == member.entry->id &&
        call.device == member.entry->device && lacks_a_peer(group, member, call, entered))
      finished = std::min(finished, call.operation - 1);
  });
  return finished;
}

void pass_over_in(Group& group) {
  uint64_t entered = UINT64_MAX;
  std::vector<Member*> unanswered;
  for (Member& member : group.members) {
    entered = std::min(entered, member.entry->collectives);
    if (member.entry->unanswered_time != 0 && has_open_operation(member))
      unanswered.push_back(&member);
  }
  for_each_index(unanswered.size(), [&](size_t index) {
    Member& member = *unanswered[index];
    member.finished = may_have_finished(group, member, entered);
    member.is_unsure = !has_open_operation(member);
  });
}

}  // namespace

void pass_over_unanswered(std::vector<Group>& groups) {
  bool is_any_open = false;
  for (Group& group : groups) {
    pass_over_in(group);
    is_any_open = is_any_open || std::ranges::any_of(group.members, has_open_operation);
  }
  for (Group& group : groups) {
    if (is_any_open || !std::ranges::all_of(group.members, &Member::is_unsure)) continue;
    for (Member& member : group.members) member.finished = member.entry->finished_operations;
  }
}

}  // namespace cuguard::tool
