#include "reserve/captures.h"

#include "base/process.h"
#include "base/sync.h"

namespace cuguard::reserve {
namespace {

PER_PROCESS std::array<Word, 1024> origins{};
PER_PROCESS uint32_t open_count = 0;

/// Each thread has a stream of its own behind the one handle. No real stream has an odd address.
Word key_of(CUstream stream) {
  return stream == CU_STREAM_PER_THREAD || stream == nullptr ? Word{thread_id()} * 2 + 1
                                                             : word(stream);
}

}  // namespace

bool is_any_capture_open() { return load(open_count) != 0; }

void open_capture(CUstream stream) {
  const Word key = key_of(stream);
  if (std::ranges::any_of(origins, [key](Word& origin) { return replace(origin, 0, key); })) {
    add(open_count, 1);
  }
}

void close_capture(CUstream stream) {
  if (!is_any_capture_open()) return;
  const Word key = key_of(stream);
  if (std::ranges::any_of(origins, [key](Word& origin) { return replace(origin, key, 0); })) {
    add(open_count, UINT32_MAX);
  }
}

}  // namespace cuguard::reserve
