#include "crash/ending.h"

#include "base/deadline.h"
#include "crash/death.h"
#include "crash/handler.h"
#include "crash/last_line.h"
#include "crash/summary.h"
#include "record/host.h"
#include "record/shrink.h"
#include "record/storage.h"

namespace cuguard::crash {
namespace {

using format::Ending;

constexpr uint64_t kLongestClosing = 8 * kSecond;

PER_PROCESS Once exiting;

void close_record(void* /*argument*/) {
  record::sample_host();
  stacks::for_each_library(nullptr);
  const bool is_clean =
      record::header().ending_value == 0 && !record::has_flag(format::kHasFailure);
  record::close_storage(is_clean ? record::shrunk_record() : std::span<const char>());
  print_essentials_if_stranded();
  if (record::header().ending_value != 0) print_last_line(0);
}

}  // namespace

void set_ending(Ending ending, int value) {
  format::Header& header = record::header();
  header.ending_value = value;
  header.ending_time = record::now();
  store(header.heartbeat_time, header.ending_time);
  store(header.ending, ending);
}

extern "C" void cuguard_record_exit(int status) {
  if (in_borrowed_process()) return;
  status = static_cast<int>(static_cast<unsigned>(status) & 0xffU);
  record_exit_from_handler(status);
  if (yield_to_death()) return;
  // First, since a pool's SIGTERM may cut the rest short.
  if (status == 0 && record::is_open()) report_done();
  if (status == 0 || !record::is_open()) settle_for_workers(status != 0);
  if (!record::is_open() || !exiting.first()) return;
  set_ending(Ending::Exited, status);
  if (!run_with_deadline(close_record, nullptr, kLongestClosing)) {
    run_with_deadline([](void*) { print_essentials_if_stranded(); }, nullptr, kSecond);
  }
}

Replacing::Replacing() : marked_(record::is_open() && !in_borrowed_process()) {
  if (!marked_) return;
  set_ending(Ending::Replaced, 0);
  if (record::is_mirrored()) {
    run_with_deadline([](void*) { record::sync_storage(); }, nullptr, kLongestClosing);
  }
}

Replacing::~Replacing() {
  if (marked_) set_ending(Ending::None, 0);
}

}  // namespace cuguard::crash
