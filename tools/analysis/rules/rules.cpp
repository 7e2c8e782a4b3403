#include <fmt/core.h>

#include <algorithm>

#include "analysis/rules/rule.h"

namespace cuguard::tool {
namespace {

/// Causes that disguise themselves as others come first. The last one fits everything.
constexpr std::array kRules = {
    &kDeviceFault,
    &kCudaAfterFork,
    &kDriverUnusable,
    &kDuplicateGpu,
    &kShmFull,
    &kPinnedMemory,
    &kReserveRefused,
    &kOtherProcessMemory,
    &kFftPlanGrowth,
    &kApplicationOutOfMemory,
    &kLibraryOutOfMemory,
    &kLibraryMix,
    &kLibraryTooOld,
    &kUnknown,
    &kHostMemoryKill,
    &kNativeCrash,
    &kKilled,
    &kApplicationError,
};

const Rule* first_fitting(const Case& c) {
  return *std::ranges::find_if(kRules, [&](const Rule* rule) { return rule->fits(c); });
}

/// The runtime only passes the driver's error on, and libraries meet harmless ones as they probe.
bool inner_failure_tells(const Case& c) {
  if (c.function().note.library <= Library::Runtime || is_sticky(c.process, *c.failure))
    return false;
  return c.has_cuda_status({2}) || c.failure->text.empty();
}

void add_place(Finding& finding, const Case& c, Stack stack) {
  if (stack.python.empty() && c.exception() != nullptr) stack.python = c.exception()->traceback;
  if (stack.python.empty()) {
    // A framework's worker thread has no Python frames: the main thread's tell what it worked for.
    const uint32_t incident = c.death.crash ? c.death.crash->note.incident
                                            : (c.failure != nullptr ? c.failure->note.incident : 0);
    const auto stacks = c.record.thread_stacks(
        [&](const format::StackNote& note, double) { return note.incident == incident; });
    const ThreadStack* leader = leading_thread(stacks, c.process);
    if (leader != nullptr && !leader->stack.python.empty()) {
      finding.site = python_site(leader->stack.python, 1);
      finding.add("on a thread without Python frames, while Python was at " +
                  python_site(leader->stack.python));
      return;
    }
  }
  finding.site = site_text(stack, c.symbols, 1);
  if (!finding.site.empty()) finding.add("at " + site_text(stack, c.symbols));
}

}  // namespace

bool Case::exception_mentions(std::initializer_list<std::string_view> words) const {
  return exception() != nullptr && mentions(exception()->type + " " + exception()->message, words);
}

bool Case::text_mentions(std::initializer_list<std::string_view> words) const {
  return exception_mentions(words) || (failure != nullptr && mentions(failure->text, words));
}

bool Case::has_cuda_status(std::initializer_list<int> codes) const {
  const Library own = function().note.library;
  const bool is_cuda = own == Library::Driver || own == Library::Runtime;
  return std::ranges::count(codes, is_cuda ? call().status : 0) > 0 ||
         std::ranges::count(codes, call().inner_status) > 0;
}

std::optional<Ledger> Case::ledger() const {
  const Device* device = failure != nullptr ? device_of(process, call()) : nullptr;
  if (device != nullptr) return ledger_of(run, process, *device, failure);
  if (process.devices.empty()) return std::nullopt;
  const auto free = [](const Device& each) { return each.entry.free_bytes; };
  return ledger_of(run, process, *std::ranges::min_element(process.devices, {}, free));
}

Finding Case::finding(std::string summary) const {
  Finding result{.summary = std::move(summary),
                 .process = &process,
                 .rank = process.rank,
                 .time = death.onset};
  if (failure != nullptr) {
    const bool crashed = crashed_in_call() && death.crash;
    result.add(crashed ? fmt::format("{} crashed with {}", call_text(process, call()),
                                     signal_name(death.crash->note.signal))
                       : failure_text(process, *failure));
    add_place(result, *this, record.stack(*failure));
    std::string inner = inner_failure_tells(*this) ? inner_failure_text(process, call()) : "";
    if (inner.empty() && failure != death.failures.data()) {
      inner = "Just before, " + failure_text(process, death.failures[0]);
    }
    if (!inner.empty()) result.add(inner + ".");
    if (!failure->text.empty()) {
      result.add(fmt::format("{} said: {}", capitalized(std::string(library_name(library()))),
                             shorten(failure->text, 200)));
    }
  } else if (exception() != nullptr) {
    result.add(exception_text(*exception(), 300));
    const auto stacks = record.thread_stacks([&](const format::StackNote& note, double) {
      return note.thread == exception()->note.thread && note.reason == format::StackReason::Crash;
    });
    const auto thrower = std::ranges::find(
        stacks, exception()->note.thread, [](const ThreadStack& each) { return each.note.thread; });
    const bool is_cpp = exception()->note.language == format::Language::Cpp;
    add_place(result, *this, is_cpp && thrower != stacks.end() ? thrower->stack : Stack());
  }
  return result;
}

std::string memory_aside(const Case& c) {
  const auto ledger = c.ledger();
  if (!ledger || ledger->device->entry.free_bytes == kUnknownBytes) return {};
  if (ledger->free < 128 * kMiB) return ledger_text(*ledger);
  return fmt::format("GPU memory was ample, and not the cause: {} of {} were free on {}.",
                     size_text(ledger->free), size_text(ledger->total),
                     device_text(*ledger->device));
}

Diagnosis diagnose(const Run& run, Record& record, Symbols& symbols, Death death) {
  Diagnosis result{.process = &record.process(), .death = std::move(death)};
  const std::vector<Failure>& failures = result.death.failures;
  const auto rule_for = [&](const Failure* failure) {
    return first_fitting({run, record.process(), record, symbols, result.death, failure});
  };
  for (size_t index = 0; index < failures.size(); ++index) {
    const Rule* rule = rule_for(&failures[index]);
    // One cause can fail several calls in a row. The one with a Python line tells most.
    const bool better = result.rule == nullptr || (result.rule == &kUnknown && rule != &kUnknown) ||
                        (rule == result.rule && result.failure()->note.call.python_stack == 0 &&
                         failures[index].note.call.python_stack != 0);
    if (!better) continue;
    result.rule = rule;
    result.failure_index = index;
  }
  if (result.rule == nullptr) result.rule = rule_for(nullptr);
  return result;
}

Finding explain(const Run& run, const Diagnosis& diagnosis, Symbols& symbols) {
  Record record(*diagnosis.process);
  Finding finding = diagnosis.rule->explain(
      {run, *diagnosis.process, record, symbols, diagnosis.death, diagnosis.failure()});
  finding.cause = diagnosis.cause();
  return finding;
}

}  // namespace cuguard::tool
