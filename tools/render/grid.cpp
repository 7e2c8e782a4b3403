#include "render/grid.h"

#include <fmt/core.h>

#include <algorithm>

#include "render/wording/wording.h"

namespace cuguard::tool {
namespace {

constexpr size_t kMostGrids = 6;
constexpr size_t kMostRows = 32;
constexpr uint64_t kBefore = 5;
constexpr uint64_t kColumns = 10;

/// The call that most of the ranks made under one sequence number.
std::pair<std::string, std::string> usual_call(const Group& group, uint64_t sequence) {
  std::map<std::pair<std::string, std::string>, size_t> counts;
  for (const Member& member : group.members) {
    if (const Call* call = member.collective(sequence)) {
      ++counts[{member.process->function(call->function).name, call_text(*member.process, *call)}];
    }
  }
  if (counts.empty()) return {};
  return std::ranges::max_element(counts, {}, [](const auto& each) { return each.second; })->first;
}

char cell_of(const Member& member, uint64_t sequence, const std::string& usual, bool awaited) {
  if (member.entry->collectives < sequence) return awaited ? 'm' : ' ';
  const Call* call = member.collective(sequence);
  if (call != nullptr && call_text(*member.process, *call) != usual) return 'd';
  const bool finished =
      call != nullptr ? member.has_finished(*call) : member.finished_collectives() >= sequence;
  return finished || !member.wait ? 'f' : 'w';
}

Grid grid_of(const Group& group, bool failed) {
  Grid grid{.title = fmt::format("Communicator {:x}, {}", group.id,
                                 counted(static_cast<uint64_t>(group.size), "rank"))};
  uint64_t front = UINT64_MAX;
  uint64_t last = 0;
  for (const Member& member : group.members) {
    front = std::min(front, member.finished_collectives());
    last = std::max(last, member.entry->collectives);
  }
  std::vector<std::string> cells(group.members.size());
  for (uint64_t sequence = less(front, kBefore) + 1;
       sequence <= last && grid.columns.size() < kColumns; ++sequence) {
    const auto [name, usual] = usual_call(group, sequence);
    grid.columns.emplace_back(sequence, name);
    for (size_t index = 0; index < cells.size(); ++index)
      cells[index] += cell_of(group.members[index], sequence, usual, failed);
  }
  std::map<std::pair<std::string, std::string>, size_t> places;
  std::vector<Processes> alike;
  for (size_t index = 0; index < cells.size(); ++index) {
    const Member& member = group.members[index];
    const std::string note =
        (member.wait ? wait_text(member) + "; " : "") + ending_text(*member.process);
    const size_t place = cells.size() <= kMostRows
                             ? alike.size()
                             : places.try_emplace({cells[index], note}, alike.size()).first->second;
    if (place == alike.size()) {
      alike.emplace_back();
      grid.rows.push_back({.cells = cells[index], .note = note});
    }
    alike[place].push_back(member.process);
  }
  for (size_t index = 0; index < alike.size(); ++index)
    grid.rows[index].ranks = names_text(alike[index]);
  if (grid.rows.size() > kMostRows) {
    std::ranges::stable_partition(grid.rows, [](const Grid::Row& row) {
      return row.cells.find_first_of("md") != std::string::npos;
    });
    const size_t hidden = grid.rows.size() - kMostRows;
    grid.rows.resize(kMostRows);
    grid.rows.push_back({.ranks = fmt::format("{} more rows", count_text(hidden))});
  }
  const std::vector<int> unseen = group.unseen_ranks();
  if (!unseen.empty())
    grid.rows.push_back({.ranks = ranks_text(unseen) + " of it", .note = "no dump"});
  return grid;
}

}  // namespace

std::vector<Grid> grids_of(const Judgement& judgement) {
  std::vector<const Group*> groups;
  groups.reserve(judgement.groups.size());
  for (const Group& group : judgement.groups) groups.push_back(&group);
  const Process* witness =
      judgement.verdict.blame.witnesses.empty() ? nullptr : judgement.verdict.blame.witnesses[0];
  std::ranges::stable_sort(groups, std::greater(), [&](const Group* group) {
    const bool waits = std::ranges::any_of(
        group->members, [](const Member& each) { return each.wait.has_value(); });
    return std::pair(waits, std::ranges::count(group->members, witness, &Member::process) > 0);
  });
  std::vector<Grid> grids;
  for (size_t index = 0; index < std::min(groups.size(), kMostGrids); ++index) {
    grids.push_back(grid_of(*groups[index], is_failure(judgement.verdict.cause)));
  }
  return grids;
}

}  // namespace cuguard::tool
