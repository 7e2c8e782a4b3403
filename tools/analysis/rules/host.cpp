#include <fmt/core.h>

#include <algorithm>
#include <csignal>

#include "analysis/activity.h"
#include "analysis/rules/rule.h"

namespace cuguard::tool {
namespace {

bool is_known(uint64_t bytes) { return bytes != kUnknownBytes; }

bool is_bus_error_in_shm(const Case& c) {
  if (!c.death.crash || c.death.crash->note.signal != SIGBUS) return false;
  const Signal& crash = *c.death.crash;
  const format::Host& host = c.process.header.host;
  const bool measured = is_known(crash.note.file_system_free_bytes);
  const bool in_shm = mentions(crash.mapping, {"/shm"});
  // Pages are taken one at a time, so the file system is full to the last of them.
  return (in_shm || (measured && mentions(crash.mapping, {"w-s "}))) &&
         (measured ? crash.note.file_system_free_bytes : host.shm_free_bytes) < kMiB;
}

bool shm_was_full(const Case& c) {
  if (is_bus_error_in_shm(c)) return true;
  const format::Host& host = c.process.header.host;
  const bool names_shm = c.text_mentions({"/dev/shm", "shared memory", "</torch_"});
  if (names_shm && c.text_mentions({"no space left"})) return true;
  constexpr int kSystemError = 2;
  const bool nccl_failed = c.failure != nullptr && c.function().note.library == Library::Nccl &&
                           c.call().status == kSystemError;
  // NCCL asks for a few MiB for each connection.
  const bool full = is_known(host.shm_free_bytes) && host.shm_total_bytes != 0 &&
                    host.shm_free_bytes < std::min(16 * kMiB, host.shm_total_bytes / 2);
  return full && (nccl_failed || names_shm);
}

Finding explain_shm(const Case& c) {
  Finding finding = c.finding("shared memory was full");
  uint64_t total = c.process.header.host.shm_total_bytes;
  uint64_t free = c.process.header.host.shm_free_bytes;
  std::string place = "/dev/shm";
  if (is_bus_error_in_shm(c)) {
    const Signal& crash = *c.death.crash;
    const std::string file =
        crash.mapping.substr(std::min(crash.mapping.find('/'), crash.mapping.size()));
    finding.add("SIGBUS on touching a page of " + file);
    finding.add(whereabouts(c.record, c.symbols).sentence());
    if (is_known(crash.note.file_system_bytes)) {
      total = crash.note.file_system_bytes;
      free = crash.note.file_system_free_bytes;
      if (!file.starts_with("/dev/shm/")) place = "That file system";
    }
  }
  if (is_known(total))
    finding.add(
        fmt::format("{} holds {}, and {} were free.", place, size_text(total), size_text(free)));
  finding.remedy =
      "enlarge /dev/shm (--shm-size for Docker, an emptyDir with medium Memory for Kubernetes), or "
      "use fewer loader workers.";
  return finding;
}

bool was_near_the_limit(const format::Host& host) {
  const auto near = [&](uint64_t used, uint64_t limit, uint64_t share) {
    // Samples are a second apart: allow for what it was gaining in one.
    const uint64_t rise =
        is_known(host.cgroup_rise_bytes) ? std::min(host.cgroup_rise_bytes, limit) : 0;
    return used + rise >= limit - limit / share;
  };
  if (is_known(host.cgroup_limit_bytes) && is_known(host.cgroup_used_bytes) &&
      host.cgroup_limit_bytes != 0 && near(host.cgroup_used_bytes, host.cgroup_limit_bytes, 20)) {
    return true;
  }
  return is_known(host.total_bytes) && is_known(host.available_bytes) && host.total_bytes != 0 &&
         near(less(host.total_bytes, host.available_bytes), host.total_bytes, 40);
}

/// Whether a process beside it saw the kernel's count of kills rise after this one's last sample.
bool kill_was_counted(const Case& c) {
  const uint64_t own = c.process.header.host.oom_kills;
  return is_known(own) &&
         std::ranges::any_of(c.run.hosts.at(c.process.host), [&](const Process* other) {
           const uint64_t count = other->header.host.oom_kills;
           return is_known(count) && count > own &&
                  other->fact(format::fact::kCgroup) == c.process.fact(format::fact::kCgroup);
         });
}

bool host_ran_out(const Case& c) {
  const format::Host& host = c.process.header.host;
  if (c.exception_mentions({"killed by signal: killed", "signal sigkill", "exited unexpectedly"})) {
    return is_known(host.oom_kills) && host.oom_kills > host.oom_kills_at_start;
  }
  if (c.process.state != State::Vanished || c.exception() != nullptr || c.death.crash ||
      c.death.termination)
    return false;
  return was_near_the_limit(host) || kill_was_counted(c);
}

Finding explain_host_memory(const Case& c) {
  const format::Host& host = c.process.header.host;
  const bool itself = c.exception() == nullptr;
  Finding finding =
      c.finding(itself ? "the record stops as host memory runs out: the kernel's OOM killer"
                       : "the kernel killed one of its workers for lack of host memory");
  if (is_known(host.cgroup_limit_bytes)) {
    finding.add(
        fmt::format("The cgroup's limit is {}. It used {} at the last sample, and {} at its peak.",
                    size_text(host.cgroup_limit_bytes), size_text(host.cgroup_used_bytes),
                    size_text(host.cgroup_peak_bytes)));
  } else {
    finding.add(fmt::format("{} of the host's {} were available at the last sample.",
                            size_text(host.available_bytes), size_text(host.total_bytes)));
  }
  if (is_known(host.resident_bytes))
    finding.add(fmt::format("This process had {} resident.", size_text(host.resident_bytes)));
  if (!itself || kill_was_counted(c)) finding.add("The kernel's count of OOM kills rose.");
  if (itself) finding.add(whereabouts(c.record, c.symbols).sentence());
  finding.remedy =
      "give the job more host memory (--mem for Slurm, --memory for Docker), or use fewer loader "
      "workers. dmesg confirms the kill.";
  return finding;
}

bool was_killed(const Case& c) {
  if (c.exception() != nullptr) return c.exception()->type == "KeyboardInterrupt";
  return c.death.termination || c.process.state == State::Vanished;
}

Finding explain_kill(const Case& c) {
  if (c.exception() != nullptr) {
    Finding finding = c.finding("interrupted with Ctrl-C or SIGINT, with no earlier failure");
    finding.remedy = "nothing, if you stopped it. The stack below shows what it was doing.";
    return finding;
  }
  Finding finding = c.finding("killed from outside without notice, with no earlier failure");
  finding.remedy =
      "ask the scheduler's log and dmesg who killed it: a time limit, a preemption, a user, or a "
      "host that went down.";
  if (const auto& signal = c.death.termination) {
    finding.summary = fmt::format("ended from outside by {}, with no earlier failure",
                                  signal_name(signal->note.signal));
    const bool has_sender =
        signal->note.code <= 0 && (signal->note.sender_pid != 0 || !signal->sender.empty());
    if (has_sender) {
      finding.add(fmt::format("{} came from {} (pid {}, uid {}).", signal_name(signal->note.signal),
                              signal->sender.empty() ? "another process" : signal->sender,
                              signal->note.sender_pid, signal->note.sender_uid));
    }
    if (c.process.state != State::Signaled) {
      finding.add(fmt::format("It {}{} {} later.", c.process.state == State::Exited ? "" : "was ",
                              ending_text(c.process),
                              duration_text(c.process.last_alive - signal->time)));
    }
    finding.remedy = "ask the sender's log why: a time limit, a preemption, or a user's cancel.";
  } else {
    finding.add("The record stops with no exit and no signal, as SIGKILL leaves it.");
  }
  const Whereabouts where = whereabouts(c.record, c.symbols);
  finding.add(where.sentence());
  return finding;
}

}  // namespace

const Rule kShmFull = {Cause::ShmFull, shm_was_full, explain_shm};
const Rule kHostMemoryKill = {Cause::HostMemoryKill, host_ran_out, explain_host_memory};
const Rule kKilled = {Cause::Killed, was_killed, explain_kill};

}  // namespace cuguard::tool
