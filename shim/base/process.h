// What holds for the whole process: its settings, and the state that a forked child starts without.
#pragma once

#include <string_view>

#include "base/text.h"
#include "cuguard/settings.h"

#define CUGUARD_QUOTE(token) #token
#define CUGUARD_QUOTE_VALUE(macro) CUGUARD_QUOTE(macro)

/// Marks a variable that is all zeroes at the start, and again in each forked child. Each has a
/// section of its own, because an inline variable cannot share one.
#define PER_PROCESS \
  constinit __attribute__((section(".bss.cuguard_process." CUGUARD_QUOTE_VALUE(__COUNTER__))))
/// The same, for the small ones that a hot call reads. They share a page.
#define PER_PROCESS_HOT \
  constinit __attribute__((section(".bss.cuguard_hot." CUGUARD_QUOTE_VALUE(__COUNTER__))))
/// For those on that page which a forked child keeps.
#define INHERITED_HOT \
  constinit __attribute__((section(".bss.cuguard_inherited." CUGUARD_QUOTE_VALUE(__COUNTER__))))
/// This model reaches the variable with no call, and never allocates.
#define PER_THREAD constinit thread_local __attribute__((tls_model("initial-exec")))

namespace cuguard {

/// Written when the shim loads, and in a forked child, which keeps it. Any thread reads it.
struct Process {
  Settings settings;
  Path start_directory;
  Text<4096> setting_problems;  ///< A line each. They are printed at the first wrapped call.
  uint32_t pid = 0;
  bool forked = false;
};

extern constinit __attribute__((visibility("hidden"))) Process process;

/// Whether settings.log is Calls, on the page that a hot call reads anyway.
inline INHERITED_HOT bool is_logging_calls = false;

/// 0 unless they run.
inline PER_PROCESS uint32_t housekeeper_thread = 0;
inline PER_PROCESS uint32_t poller_thread = 0;

/// Reads the settings and the working directory. In a set-uid or file-capability process it reads
/// neither, and turns the shim off.
void init_process();

/// Zeroes every PER_PROCESS variable.
void reset_after_fork();

/// True in a child of vfork or of a raw clone, which must leave its parent's state alone.
bool in_borrowed_process();

/// Empty when the variable is not set. Signal-safe.
std::string_view environment_value(std::string_view name);

/// The rank that the launcher gave this process, or empty. Signal-safe.
std::string_view launcher_rank();

/// Signal-safe.
Text<72> host_name();

/// Expands a pattern of the settings to an absolute path. Signal-safe.
bool expand_path(const PathPattern& pattern, Path& result);

}  // namespace cuguard
