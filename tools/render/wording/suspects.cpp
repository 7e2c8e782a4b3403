#include "render/wording/suspects.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "render/launches.h"

namespace cuguard::tool {
namespace {

using format::PointerRole;

constexpr size_t kSuspectsShown = 6;
constexpr size_t kPlacesInALine = 3;
constexpr size_t kFusedLinesShown = 8;

std::string place_text(const LaunchPlace& place, Symbols& symbols, size_t depth) {
  if (!place.frames.empty()) return place_text(place, depth);
  return place.native.empty() ? "" : native_frame_text(place.native[0], symbols);
}

/// "launched at model.py:88 in embed"; empty when no line is known.
std::string origin_text(const Suspect& suspect, Symbols& symbols, size_t depth) {
  const std::string place = place_text(suspect.place, symbols, depth);
  const std::string call = suspect.call.empty() ? "" : " in " + suspect.call;
  if (suspect.is_wait) return place.empty() ? "" : "queued at " + place;
  if (suspect.replay)
    return fmt::format("captured{}{}, in a graph replayed{}", call, at(place),
                       at(place_text(*suspect.replay, symbols, 1)));
  if (place.empty() && call.empty()) return "";
  return (suspect.whole_graph ? "replayed" : "launched") + call + at(place);
}

std::string lines_text(const std::vector<PythonFrame>& frames) {
  Lines parts;
  for (const PythonFrame& frame : frames) parts.push_back(python_site(Site{.python = frame}));
  return join(parts, ", ", kFusedLinesShown);
}

Lines fused_text(const Suspect& suspect) {
  const FusedLines& fused = suspect.fused;
  if (!suspect.is_generated) return {};
  if (fused.all.empty())
    return {"torch.compile generated it. Its lines are not known: Inductor's cache is not here."};
  Lines lines{fmt::format("torch.compile generated it from {}.", lines_text(fused.all))};
  if (!fused.checked.empty() && fused.checked != fused.all)
    lines.insert(lines.begin(),
                 fmt::format("The index is used at {}{}.",
                             fused.checked.size() > 1 ? "one of " : "", lines_text(fused.checked)));
  return lines;
}

std::string list_heading(const Suspects& suspects) {
  const size_t count = suspects.list.size();
  return fmt::format(
      "{}{}{}:",
      suspects.complete ? fmt::format("It is certainly one of these {} suspects", count_text(count))
                        : fmt::format("{} on record, which may lack the guilty launch",
                                      counted(count, "suspect")),
      suspects.unmarked ? ", all that ran since the last synchronisation" : "",
      suspects.is_ranked() ? ", the likeliest first" : "");
}

/// The line of a list, with the clue that sets the suspect apart from the last one.
std::string list_line(const Suspect& suspect, const Clues& least, Symbols& symbols) {
  const std::string origin = origin_text(suspect, symbols, 1);
  const format::Launch& launch = suspect.first;
  const std::string clue =
      suspect.clues.differs ? fmt::format(" (the first there with a grid of {}x{}x{})",
                                          launch.grid_x, launch.grid_y, launch.grid_z)
      : suspect.clues.author == Clues::Author::User && least.author != Clues::Author::User
          ? " (your own kernel)"
          : "";
  return fmt::format("  {}{}{}{}{}", suspect_name(suspect), origin.empty() ? "" : ", ", origin,
                     clue,
                     suspect.fused.all.empty() ? "" : ", from " + lines_text(suspect.fused.all));
}

/// The likeliest suspect of each line gets a place before any second one of a line.
Lines add_list(Wording& wording, const Suspects& suspects, Symbols& symbols) {
  const std::vector<Suspect>& list = suspects.list;
  std::set<std::pair<std::string, Clues::Author>> seen;
  std::set<size_t> shown;
  Lines other_places;
  for (size_t index = 0; index < list.size(); ++index) {
    const std::string place = place_text(list[index].place, symbols, 1);
    if (!seen.emplace(place, list[index].clues.author).second) continue;
    if (shown.size() < kSuspectsShown) {
      shown.insert(index);
    } else if (!place.empty() && std::ranges::count(other_places, place) == 0) {
      other_places.push_back(place);
    }
  }
  for (size_t index = 0; index < list.size() && shown.size() < kSuspectsShown; ++index)
    shown.insert(index);
  wording.add(list_heading(suspects));
  for (const size_t index : shown) wording.add(list_line(list[index], list.back().clues, symbols));
  if (list.size() > shown.size())
    wording.add(
        fmt::format("  and {} more, which --json lists", count_text(list.size() - shown.size())));
  Lines rest;
  if (!other_places.empty()) rest.emplace_back("The other suspects were launched at:");
  for (size_t index = 0; index < other_places.size(); ++index) {
    if (index % kPlacesInALine == 0) rest.emplace_back(" ");
    rest.back() +=
        fmt::format(" {}{}", other_places[index], index + 1 < other_places.size() ? "," : "");
  }
  return rest;
}

/// A framework keeps a block in its cache, and many tensors may have lain in it since.
const char* made_verb(const BadPointer& bad) {
  return bad.made.frames.empty() ? "allocated" : "first allocated";
}

std::string block_line(std::string_view what, const LaunchPlace& place, Symbols& symbols) {
  const std::string text = place_text(with_lines(place, symbols), symbols, 2);
  return text.empty() ? "" : fmt::format("The buffer was {} at {}.", what, text);
}

}  // namespace

std::string suspect_name(const Suspect& suspect) {
  if (suspect.is_wait) return "the wait that " + suspect.call + " put on the stream";
  return suspect.whole_graph ? "a graph whose kernels are not known" : kernel_text(suspect.kernel);
}

Lines add_suspects(Wording& wording, const Suspects& found, Symbols& symbols) {
  const Suspects& suspects = wording.suspects = with_lines(found, symbols);
  if (const Suspect* guilty = suspects.guilty()) {
    wording.add((guilty->is_wait ? "It was " : "The kernel was ") + suspect_name(*guilty));
    wording.add(origin_text(*guilty, symbols, 3));
    wording.add(fused_text(*guilty));
  } else if (suspects.list.empty()) {
    wording.add(suspects.complete ? "No launch that was seen is to blame: it may have been a copy, "
                                    "or a launch that passed no hook."
                                  : "The record has lost the launches that were under way.");
  } else {
    return add_list(wording, suspects, symbols);
  }
  return {};
}

std::string pointer_summary(const BadPointer& bad, const Suspects& suspects) {
  const Suspect* suspect = suspects.given(bad);
  const std::string who = suspect == nullptr      ? "a kernel"
                          : suspect->call.empty() ? suspect_name(*suspect)
                                                  : suspect->call;
  const PointerRole role = bad.pointer.role;
  const std::string needs = fmt::format("{} {} {}", who,
                                        role == PointerRole::Input    ? "reads"
                                        : role == PointerRole::Output ? "writes"
                                                                      : "needs a work area of",
                                        size_text(bad.pointer.bytes));
  const char* to = role == PointerRole::Input ? "from" : role == PointerRole::Output ? "to" : "in";
  const std::string buffer = "a buffer of " + size_text(bad.block.bytes);
  switch (bad.kind) {
    case BadPointer::Kind::TooShort:
      // Rounded sizes can look equal, so the excess is given where it is small.
      return fmt::format(
          "{} {} {}{}{}", needs, to, buffer,
          bad.offset() != 0 ? fmt::format(", starting {} into it", size_text(bad.offset())) : "",
          bad.offset() != 0 || bad.pointer.bytes < 2 * bad.block.bytes
              ? fmt::format(", which is {} too short",
                            size_text(bad.offset() + bad.pointer.bytes - bad.block.bytes))
              : "");
    case BadPointer::Kind::PastTheEnd:
      return fmt::format("{} past the end of {}", needs, buffer);
    case BadPointer::Kind::Freed:
      return fmt::format("{}{} uses {} that had been freed", who,
                         bad.pointer.launch.graph != 0 ? ", in a graph," : "", buffer);
    case BadPointer::Kind::Stray:
      break;
  }
  return fmt::format("{} at {:#x}, where no allocation for the GPU was seen", needs,
                     bad.pointer.address);
}

Lines pointer_lines(const BadPointer& bad, const Suspects& suspects, Symbols& symbols) {
  Lines lines;
  if (const Suspect* suspect = suspects.given(bad)) {
    Suspect call = with_lines(Suspects{.list = {*suspect}}, symbols).list[0];
    const bool is_call = !std::exchange(call.call, "").empty();
    if (is_call && !call.replay) {
      const std::string place = place_text(call.place, symbols, 2);
      if (!place.empty()) lines.push_back(fmt::format("The call was made at {}.", place));
    } else if (const std::string origin = origin_text(call, symbols, 2); !origin.empty()) {
      lines.push_back(fmt::format("{} was {}.", is_call ? "The call" : "The kernel", origin));
    }
  }
  lines.push_back(block_line(made_verb(bad), bad.made, symbols));
  if (bad.kind == BadPointer::Kind::Freed) lines.push_back(block_line("freed", bad.freed, symbols));
  std::erase(lines, "");
  return lines;
}

std::string pointer_remedy(const BadPointer& bad) {
  if (bad.kind != BadPointer::Kind::Freed)
    return "make the buffer as large as the call needs, or correct the call's sizes and pointers. "
           "Check too that the buffer's size did not overflow.";
  return bad.pointer.launch.graph != 0
             ? "a graph keeps the addresses that it was captured with. Keep that memory alive for "
               "as long as the graph is replayed, or capture the graph again."
             : "free that memory only after its last use.";
}

std::string faulted_page_text(const BadPointer& page, Symbols& symbols) {
  const std::string opening =
      fmt::format("The host's dmesg puts the access at {:#x}", page.pointer.address);
  const auto site = [&](const LaunchPlace& place) {
    return at(place_text(with_lines(place, symbols), symbols, 2));
  };
  if (page.kind == BadPointer::Kind::Freed)
    return fmt::format("{}, in a buffer of {} that was freed{}.", opening,
                       size_text(page.block.bytes), site(page.freed));
  if (page.kind == BadPointer::Kind::Stray) return opening + ", which is near no allocation.";
  return fmt::format("{}, {} past the end of a buffer of {}, {}{}.", opening,
                     size_text(page.offset() - page.block.bytes), size_text(page.block.bytes),
                     made_verb(page), site(page.made));
}

}  // namespace cuguard::tool
