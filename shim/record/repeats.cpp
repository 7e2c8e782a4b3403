#include "record/repeats.h"

#include <sys/mman.h>

#include "base/files.h"
#include "cuguard/dump_name.h"
#include "record/dump_file.h"
#include "record/failure_hash.h"
#include "record/shrink.h"

namespace cuguard::record {
namespace {

/// For listing and shrinking, together. What is left over falls to the next restart.
constexpr uint64_t kPatience = kSecond;
/// A process elsewhere that has been silent so long counts as killed. If it was only suspended, it
/// writes its whole dump again when it wakes.
constexpr uint64_t kLongestSilence = 60 * kSecond;
constexpr size_t kLeastLoop = 3;
constexpr int kRead = O_RDONLY | O_NOFOLLOW | O_NONBLOCK;

struct WholeDump {
  Name name;
  struct stat status;
  bool has_ended;
  uint64_t start;  ///< These two are Unix times.
  uint64_t end;
  uint64_t failure;
};

/// Too large for a stack that a dying thread lends.
struct Survey {
  Path path;  ///< Of the folder, and then of the dump in hand.
  size_t folder_size;
  std::array<WholeDump, 64> dumps;  ///< The newest.
  size_t count;
  Header header;
  alignas(uint64_t) std::array<char, size_t{32} << 10U> buffer;

  std::span<WholeDump> found() { return {dumps.data(), count}; }
  const Path& path_of(const WholeDump& dump) { return path.cut(folder_size) << dump.name.view(); }
};

/// The housekeeper and whoever ends the process, under `shrinking`; one that gives up on it shrinks
/// nothing. A forked child starts afresh.
struct Repeats {
  Mutex shrinking;
  Once started;
  bool is_ending;
  bool is_no_loop;  ///< The folder has been seen to hold too few.
  Survey survey;
};

PER_PROCESS Repeats repeats{};

void list_whole_dumps(Survey& survey, std::string_view command, uint64_t deadline) {
  const long user = sys(SYS_geteuid);
  const File folder(survey.path.c_str(), O_RDONLY | O_DIRECTORY);
  survey.count = 0;
  for_each_name(folder, survey.buffer, [&](std::string_view name) {
    if (key_in(name, Key::Command) != command) return monotonic_now() < deadline;
    const auto status = file_status(&name.front(), folder.descriptor());
    if (status && S_ISREG(status->st_mode) && status->st_uid == user &&
        static_cast<uint64_t>(status->st_size) == state.blank.file_size) {
      const auto modified = [](const WholeDump& each) { return each.status.st_mtime; };
      WholeDump& slot = survey.count < survey.dumps.size()
                            ? survey.dumps[survey.count++]
                            : *std::ranges::min_element(survey.dumps, {}, modified);
      slot = {.name = Name() << name, .status = *status};
    }
    return monotonic_now() < deadline;
  });
}

/// False unless it is laid out as this process's own record is.
bool read_header(const File& file, Header& header) {
  const Header& own = state.blank;
  return read_exactly(file, &header, sizeof header, 0) && header.magic == kMagic &&
         header.version == own.version && header.header_size == own.header_size &&
         std::memcmp(&header.sections, &own.sections, sizeof own.sections) == 0;
}

void examine(Survey& survey, WholeDump& dump) {
  const File file(survey.path_of(dump).c_str(), kRead);
  Header& header = survey.header;
  if (!read_header(file, header)) return;
  dump.start = header.start_unix_ns;
  dump.end = dump.start + header.heartbeat_time;
  // A restarted container gives out the same pids again.
  const bool is_gone_from_here =
      contains(dump.name.view(), process_name(header.pid).view()) &&
      (header.pid == process.pid ? dump.start != state.blank.start_unix_ns
                                 : sys(SYS_kill, header.pid, 0) == -ESRCH);
  dump.has_ended = header.ending != Ending::None || is_gone_from_here ||
                   dump.end + kLongestSilence < read_clock(CLOCK_REALTIME);
  if (dump.has_ended) dump.failure = failure_hash(file, header, survey.buffer);
}

/// The processes of one attempt overlap in time, so the first and the last attempt stay whole.
bool is_in_the_middle(const WholeDump& dump, std::span<const WholeDump> all) {
  bool came_before = false;
  bool came_after = false;
  for (const WholeDump& other : all) {
    if (&other == &dump || !other.has_ended || other.failure != dump.failure) continue;
    came_before |= other.end < dump.start;
    came_after |= other.start > dump.end;
  }
  return dump.has_ended && came_before && came_after;
}

// The file is read, not mapped, since another process may cut or replace it.
void shrink(Survey& survey, const WholeDump& dump) {
  const size_t size = state.blank.file_size;
  const File file(survey.path_of(dump).c_str(), kRead);
  if (!read_header(file, survey.header)) return;
  auto* room = static_cast<char*>(map_memory(2 * size));
  if (room == nullptr) return;
  ShrunkImage image(survey.header, kCallsOfARepeat, room);
  const auto add = [&](const Section& section) {
    const std::span bytes(room + size, section.count * section.entry_size);
    if (!read_exactly(file, bytes.data(), bytes.size(), section.offset)) return false;
    image.add(section, bytes);
    return true;
  };
  if (std::ranges::all_of(laid_out_sections(), add))
    replace_file(survey.path, image.bytes(), &dump.status);
  sys(SYS_munmap, room, 2 * size);
}

/// False when the folder holds too few for a loop.
bool shrink_repeats(const Path& own_dump, bool stops_for_the_end) {
  const uint64_t start = monotonic_now();
  const auto has_time = [&] {
    return monotonic_now() < start + kPatience && !(stops_for_the_end && load(repeats.is_ending));
  };
  const std::string_view name = base_name(own_dump.view());
  if (key_in(name, Key::Command).empty() || !has_time()) return true;
  Survey& survey = repeats.survey;
  survey.folder_size = own_dump.size() - name.size();
  (survey.path = own_dump).cut(survey.folder_size);
  list_whole_dumps(survey, key_in(name, Key::Command), start + kPatience / 2);
  if (survey.count < kLeastLoop) return false;
  for (WholeDump& dump : survey.found()) {
    if (has_time()) examine(survey, dump);
  }
  for (const WholeDump& dump : survey.found()) {
    if (has_time() && is_in_the_middle(dump, survey.found())) shrink(survey, dump);
  }
  return true;
}

}  // namespace

Name process_name(uint64_t pid) {
  Name name;
  for (const Text<72> host = host_name(); const char letter : host.view()) {
    name << (letter == '/' || letter <= ' ' ? '_' : letter);
  }
  return name << '-' << pid << '-';
}

uint64_t command_hash() {
  uint64_t hash = stable_hash(launcher_rank());
  for_each_piece("/proc/self/cmdline", '\0', [&](std::string_view argument) {
    while (!argument.empty()) {
      const std::string_view part(argument.data(),
                                  std::min(argument.find_first_of(" /=,:"), argument.size()));
      if (part.find_first_of("0123456789") == std::string_view::npos)
        hash = stable_hash(part, hash);
      argument = after(argument, part.size() + 1);
    }
    return true;
  });
  return hash;
}

void shrink_repeats_at_start(const Path& own_dump, const Path* local_copy) {
  if (!repeats.started.first()) return;
  const TimedLock lock(repeats.shrinking, kPatience);
  if (lock && local_copy != nullptr) shrink_repeats(*local_copy, true);
  if (lock) repeats.is_no_loop = !shrink_repeats(own_dump, true);
}

void shrink_repeats_at_end(const Path* own_dump) {
  store(repeats.is_ending, true);
  const TimedLock lock(repeats.shrinking, kPatience);
  if (lock && own_dump != nullptr && !repeats.is_no_loop) shrink_repeats(*own_dump, false);
}

}  // namespace cuguard::record
