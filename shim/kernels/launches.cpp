#include "kernels/launches.h"

#include "cuguard/status.h"
#include "kernels/window.h"
#include "record/calls.h"

namespace cuguard::kernels {
namespace {

using format::Launch;

/// What the ring has dropped before it had finished, by stream and number. So a stream that stands
/// still keeps its suspects while others run on. Its pages are untouched until then.
PER_PROCESS std::array<std::array<Launch, kLongestWindow>, kMaxStreams> unfinished{};

std::span<Launch> entries() { return record::entries<Launch>(record::Part::Launches); }

__attribute__((noinline)) void keep_if_unfinished(const Launch& launch) {
  if (launch.time == 0 || launch.stream >= streams().size()) return;
  Stream& stream = streams()[launch.stream];
  const auto is_unfinished = [&] {
    return static_cast<int32_t>(launch.number - load(stream.finished)) > 0;
  };
  if (is_unfinished()) read_mark(stream);
  if (is_unfinished()) unfinished[launch.stream][launch.number % kLongestWindow] = launch;
}

__attribute__((noinline)) void end_early(Stream& stream, uint64_t number, int status) {
  if (is_sticky(status)) return store(stream.has_failed, true);
  raise_to(stream.finished, number);
}

void space_marks(Stream& stream) {
  if (read_mark(stream)) add(stream.early_marks, 1);
  if (add(stream.marks, 1) % kMarksInRound != 1) return;
  const uint64_t now = record::writer.now();
  const uint32_t early = std::atomic_ref(stream.early_marks).exchange(0);
  if (const uint64_t start = std::atomic_ref(stream.round_start).exchange(now); start != 0)
    store(stream.interval, next_interval(load(stream.interval), now - start, early));
}

__attribute__((noinline)) bool mark_after(Stream& stream, uint64_t number) {
  if ((load(stream.flags) & (format::kExactMarks | format::kUnmarked)) == 0) space_marks(stream);
  return put_mark(stream, 2 * number);
}

/// A stream may be waiting for another. A mark before the launch tells whether it got past that,
/// which matters for a collective, and for the one name that `exact` promises.
bool needs_leading_mark(const Stream& stream, bool is_collective) {
  const bool is_switch = load(ring.last_stream) != &stream;
  return is_collective ? is_switch || !load(ring.was_collective)
                       : is_switch && (load(stream.flags) & format::kExactMarks) != 0;
}

}  // namespace

void Launching::begin(CUstream handle, Word key) {
  if (load(ring.entries) == nullptr) {
    store(ring.mask, entries().size() - 1);
    store(ring.entries, entries().data());
  }
  if (record::writer.thread == 0) record::join();
  stream_ = find_stream(key);
  if (stream_ == nullptr) {
    const KeptErrno kept;
    stream_ = add_stream(handle, key);
    if (stream_ == nullptr) return;
  }
  Stream& stream = *stream_;
  if (std::atomic_ref(stream.is_launching).exchange(true))
    std::atomic_ref(stream.flags).fetch_or(format::kShared);
  const bool is_collective = (launch_.flags & format::kCollective) != 0;
  if (needs_leading_mark(stream, is_collective) &&
      put_mark(stream, 2 * load(stream.launched) + 1)) {
    launch_.flags |= format::kMarkedBefore;
  }
  store(ring.last_stream, &stream);
  store(ring.plain_stream, is_collective || stream.is_blocking ? nullptr : &stream);
  store(ring.was_collective, is_collective);
  // Such a launch is the one that fails, or never returns.
  if (stream.is_blocking && !load(stream.has_failed) && (launch_.flags & format::kReplay) == 0) {
    launch_.flags |= format::kMarkedAfter;
    enter(early_number_ = add(stream.launched, 1));
  }
}

__attribute__((hot, flatten)) void Launching::end(int status) {
  if (stream_ == nullptr) [[unlikely]]
    return;
  Stream& stream = *stream_;
  if (status == 0 && early_number_ == 0) [[likely]] {
    const uint64_t number = add(stream.launched, 1);
    const uint64_t covered = std::max(load(stream.due) / 2, load(stream.finished));
    if (number >= covered + load(stream.interval) && mark_after(stream, number)) [[unlikely]]
      launch_.flags |= format::kMarkedAfter;
    enter(number);
  } else {
    end_early(stream, early_number_, status);
  }
  store(stream.is_launching, false);
}

void Launching::enter(uint64_t number) {
  const uint64_t place = add(ring.cursor, 1);
  Launch& slot = ring.entries[place & ring.mask];
  __builtin_prefetch(&ring.entries[(place + 4) & ring.mask], 1);
  if (slot.stream != stream_->index ||
      static_cast<int32_t>(slot.number - load(stream_->finished)) > 0) [[unlikely]]
    keep_if_unfinished(slot);
  slot = launch_;
  slot.thread = record::writer.thread;
  slot.number = static_cast<uint32_t>(number);
  slot.stream = stream_->index;
  slot.time = record::writer.now();
}

void collect_launches(const Stream& stream, uint64_t first, std::span<Launch> window) {
  std::ranges::fill(window, Launch{});
  for (const std::span<const Launch> source :
       {std::span<const Launch>(unfinished[stream.index]), std::span<const Launch>(entries())}) {
    for (const Launch& launch : source) {
      const uint32_t place = launch.number - static_cast<uint32_t>(first);
      if (launch.time != 0 && launch.stream == stream.index && place < window.size())
        window[place] = launch;
    }
  }
}

}  // namespace cuguard::kernels
