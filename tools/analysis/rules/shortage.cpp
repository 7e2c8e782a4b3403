#include "analysis/rules/shortage.h"

#include <algorithm>
#include <cstdlib>

#include "cuguard/status.h"

namespace cuguard::tool {
namespace {

/// Below this, a library's unexplained failure or crash is taken for starvation.
constexpr uint64_t kAlmostNothing = 64 * kMiB;
constexpr uint64_t kTooLittleForAHandle = 128 * kMiB;
/// Above this, even a status that says out-of-memory needs the size asked for to be believed.
constexpr uint64_t kPlenty = 2 * kGiB;

/// The size that follows `lead` in an allocator's message, such as "1.50 GiB"; or 0.
uint64_t size_after(const std::string& message, std::string_view lead) {
  const size_t at = message.find(lead);
  if (at == std::string::npos) return 0;
  char* end = nullptr;
  double value = std::strtod(message.c_str() + at + lead.size(), &end);
  const std::string_view unit = end;
  const size_t power = unit.size() < 4 || unit.substr(2, 2) != "iB"
                           ? 0
                           : std::string_view("KMGTPE").find(unit[1]) + 1;
  for (size_t step = 0; step < power; ++step) value *= 1024;
  return power > 0 && value > 0 && value < 1e19 ? static_cast<uint64_t>(value) : 0;
}

Shortage application_shortage(const Case& c) {
  Shortage shortage{.by_application = true, .ledger = c.ledger()};
  if (shortage.ledger) shortage.available = shortage.ledger->free;
  if (c.failure != nullptr) {
    shortage.requested = c.failure->note.requested_bytes;
    if (shortage.requested == 0)
      shortage.requested = c.process.argument(c.call(), "bytes").value_or(0);
  }
  if (c.exception() == nullptr) return shortage;
  // An allocator that maps a tensor piece by piece is denied only the last piece.
  const uint64_t whole = size_after(c.exception()->message, "Tried to allocate ");
  if (whole > shortage.requested + shortage.requested / 64) {
    shortage.requested = whole;
    const uint64_t shown_free = size_after(c.exception()->message, "of which ");
    if (shown_free != 0 && shortage.ledger) {
      shortage.available =
          std::max(shortage.available, shown_free + shortage.ledger->device->entry.reserve_bytes);
    }
  }
  return shortage;
}

bool says_out_of_memory(const Case& c) {
  const Library inner = c.process.function(c.call().inner_function).note.library;
  return is_out_of_memory(c.function().note.library, c.call().status) ||
         is_out_of_memory(inner, c.call().inner_status) ||
         mentions(c.failure->text, {"out of memory"});
}

bool call_was_starved(const Case& c, const Ledger& ledger) {
  const uint64_t free = std::min(free_at(*c.failure), ledger.free);
  if (says_out_of_memory(c)) {
    if (is_host_allocation(c)) return free < kAlmostNothing && c.has_cuda_status({2});
    return free < kPlenty || c.failure->note.requested_bytes > free;
  }
  if (c.function().note.library <= Library::Runtime || blames_the_caller(c)) return false;
  return free <
         (c.function().note.kind == FunctionKind::Handle ? kTooLittleForAHandle : kAlmostNothing);
}

/// A crash in one of NVIDIA's libraries, outside the calls that are recorded.
bool crashed_in_library(const Case& c) {
  if (!c.death.crash || c.exception() != nullptr) return false;
  const uint32_t incident = c.death.crash->note.incident;
  for (const ThreadStack& each : c.record.thread_stacks(
           [&](const format::StackNote&note, double) { return note.incident == incident; })) {
    if (each.note.thread != c.death.crash->note.thread) continue;
    const auto top = std::ranges::find_if_not(each.stack.native, is_system_frame);
    return top != each.stack.native.end() && top->module != nullptr &&
           top->module->note.library != Library::None &&
           base_name(top->module->path).find("torch") == std::string_view::npos;
  }
  return false;
}

}  // namespace

bool is_host_allocation(const Case& c) {
  return c.function().note.kind == FunctionKind::AllocateHost ||
         (c.call().inner_status != 0 &&
          c.process.function(c.call().inner_function).note.kind == FunctionKind::AllocateHost);
}

bool blames_the_caller(const Case& c) {
  return mentions(
      status_text(c.function().note.library, c.call().status),
      {"invalid", "bad_param", "not_supported", "not_implemented", "mismatch", "unaligned",
       "remoteerror", "systemerror", "license", "missing", "loading_failed", "no_workspace"});
}

std::optional<Shortage> find_shortage(const Case& c) {
  if (c.death.termination) return std::nullopt;
  if (c.failure == nullptr && c.exception() != nullptr && is_allocator_error(*c.exception())) {
    return application_shortage(c);
  }
  if (c.failure != nullptr && !is_host_allocation(c)) {
    const FunctionKind kind = c.function().note.kind;
    const bool allocates = kind == FunctionKind::Allocate || kind == FunctionKind::AllocatePool ||
                           kind == FunctionKind::AllocateManaged;
    const bool denied =
        c.failure->note.severity == format::Severity::Denial ||
        (allocates && (c.call().flags & format::kApplication) != 0 && says_out_of_memory(c));
    if (denied) return application_shortage(c);
  }
  if (c.failure == nullptr && !c.death.crash && c.exception() == nullptr) return std::nullopt;
  const auto ledger = c.ledger();
  if (!ledger) {
    // With no room for a context, a process never gets as far as a reading.
    const bool no_context =
        c.failure != nullptr && c.has_cuda_status({2}) && !is_host_allocation(c);
    return no_context ? std::optional(Shortage{}) : std::nullopt;
  }
  if (c.failure != nullptr) {
    if (free_at(*c.failure) == kUnknownBytes && ledger->device->entry.free_bytes == kUnknownBytes &&
        !says_out_of_memory(c)) {
      return std::nullopt;
    }
    if (!call_was_starved(c, *ledger)) return std::nullopt;
    return Shortage{
        .requested = c.failure->note.requested_bytes, .available = ledger->free, .ledger = ledger};
  }
  const uint64_t least = ledger->device->entry.least_free_bytes;
  const bool raised = least < kAlmostNothing &&
                      c.exception_mentions({"cuda error: out of memory", "cuda_error_out_of_memory",
                                            "_alloc_failed", "cudaerrormemoryallocation"});
  const bool crashed = ledger->device->entry.free_bytes < kAlmostNothing && crashed_in_library(c);
  if (!raised && !crashed) return std::nullopt;
  return Shortage{.available = ledger->free, .ledger = ledger};
}

}  // namespace cuguard::tool
