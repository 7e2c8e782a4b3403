// The signal-safe half of log.h.
#include <unistd.h>

#include "base/files.h"
#include "base/log.h"
#include "base/sync.h"

namespace cuguard {
namespace {

PER_PROCESS Once said_log_file_fails;

void write_all(long descriptor, std::string_view text) {
  const BlockedSignals blocked(BlockedSignals::bit(SIGPIPE) | BlockedSignals::bit(SIGXFSZ));
  const bool had_signal = is_pending(SIGPIPE) || is_pending(SIGXFSZ);
  while (!text.empty()) {
    const long wrote = sys(SYS_write, descriptor, text.data(), text.size());
    if (wrote == -EINTR) continue;
    if ((wrote == -EPIPE || wrote == -EFBIG) && !had_signal) {
      const uint64_t raised = BlockedSignals::bit(wrote == -EPIPE ? SIGPIPE : SIGXFSZ);
      const timespec no_wait{};
      sys(SYS_rt_sigtimedwait, &raised, nullptr, &no_wait, sizeof raised);
    }
    if (wrote <= 0) return;
    text.remove_prefix(static_cast<size_t>(wrote));
  }
}

/// Returns 0, or an errno.
int write_log_file(std::string_view text) {
  Path path;
  if (!expand_path(process.settings.log_file, path)) return ENAMETOOLONG;
  const bool is_device = path.view().starts_with("/dev/") || path.view().starts_with("/proc/");
  const int flags = O_WRONLY | O_APPEND | O_CREAT | O_NONBLOCK | (is_device ? 0 : O_NOFOLLOW);
  for (const bool last_try : {false, true}) {
    const File file(path.c_str(), flags, 0600);
    if (file) write_all(file.descriptor(), text);
    if (file.error() != ENOENT || last_try) return file.error();
    make_parent_folders(path.view());
  }
  return 0;
}

}  // namespace

Text<32> log_prefix() {
  Text<32> prefix;
  prefix << "cuguard: ";
  if (const std::string_view rank = launcher_rank(); !rank.empty()) {
    prefix << "[rank " << rank << "] ";
  }
  return prefix;
}

void write_log(std::string_view text) {
  if (process.settings.log_file[0] != '\0') {
    const int error = write_log_file(text);
    if (error == 0) return;
    if (said_log_file_fails.first()) {
      Text<1280> line;
      line << log_prefix().view()
           << "cannot write CUGUARD_LOG_FILE=" << Plain{process.settings.log_file.data()} << " ("
           << error_text(error) << "); using stderr\n";
      write_all(STDERR_FILENO, line.view());
    }
  }
  write_all(STDERR_FILENO, text);
}

void log_safely(LogLevel level, std::string_view message) {
  if (!logs(level)) return;
  const Text<32> prefix = log_prefix();
  Text<4096> lines;
  while (!message.empty()) lines << prefix.view() << take_until(message, '\n') << '\n';
  write_log(lines.view());
}

}  // namespace cuguard
