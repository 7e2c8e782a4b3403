// A rule names one cause. The first in rules.cpp that fits a case is its cause.
#pragma once

#include "analysis/death.h"
#include "analysis/describe.h"
#include "analysis/finding.h"
#include "analysis/ledger.h"

namespace cuguard::tool {

/// A death, or a failure that the process survived.
struct Case {
  const Run& run;
  const Process& process;
  Record& record;
  Symbols& symbols;  ///< For explain() only: fits() runs on several threads.
  const Death& death;
  const Failure* failure;  ///< One of the death's, or null.

  const Exception* exception() const { return death.exception; }
  bool exception_mentions(std::initializer_list<std::string_view> words) const;
  /// Whether the library's error text, or the exception's, has one of the words.
  bool text_mentions(std::initializer_list<std::string_view> words) const;
  /// The rest need a failure.
  const Call& call() const { return failure->note.call; }
  const Function& function() const { return process.function(call().function); }
  Library library() const { return failing_library(process, *failure); }
  bool crashed_in_call() const {
    return call().state == format::CallState::Entered && call().status == 0;
  }
  /// Whether the call, or the driver call inside it, returned one of these CUDA codes.
  bool has_cuda_status(std::initializer_list<int> codes) const;

  /// Of the failure's device, else of the fullest one; empty when no GPU was used.
  std::optional<Ledger> ledger() const;
  /// A finding that starts with what failed or was raised, and where.
  Finding finding(std::string summary) const;
};

struct Rule {
  Cause cause;
  bool (*fits)(const Case&);
  Finding (*explain)(const Case&);
};

// memory.cpp
extern const Rule kPinnedMemory;
extern const Rule kReserveRefused;
extern const Rule kOtherProcessMemory;
extern const Rule kFftPlanGrowth;
extern const Rule kApplicationOutOfMemory;
extern const Rule kLibraryOutOfMemory;
// setup.cpp
extern const Rule kCudaAfterFork;
extern const Rule kDriverUnusable;
extern const Rule kDuplicateGpu;
// versions.cpp
extern const Rule kLibraryMix;
extern const Rule kLibraryTooOld;
// faults.cpp
extern const Rule kDeviceFault;
extern const Rule kUnknown;
extern const Rule kNativeCrash;
extern const Rule kApplicationError;
// host.cpp
extern const Rule kShmFull;
extern const Rule kHostMemoryKill;
extern const Rule kKilled;

struct Diagnosis {
  const Process* process = nullptr;
  Death death;
  const Rule* rule = nullptr;
  std::optional<size_t> failure_index;  ///< The failure that the rule fitted.

  Cause cause() const { return rule->cause; }
  const Failure* failure() const {
    return failure_index ? &death.failures[*failure_index] : nullptr;
  }
};

Diagnosis diagnose(const Run& run, Record& record, Symbols& symbols, Death death);
Finding explain(const Run& run, const Diagnosis& diagnosis, Symbols& symbols);

/// "GPU memory was ample: ...", or how little was free; empty when no GPU was used.
std::string memory_aside(const Case& c);
/// Two parts of one library that come from different installs, with their versions; else empty.
std::string mixed_install_text(const Process& process, Library library);

}  // namespace cuguard::tool
