#include <fmt/core.h>

#include <algorithm>
#include <csignal>

#include "analysis/rules/shortage.h"
#include "cuguard/status.h"

namespace cuguard::tool {
namespace {

bool context_was_ruined(const Case& c) {
  if (c.failure != nullptr && is_sticky(c.process, *c.failure)) return true;
  return c.exception_mentions(
      {"device-side assert triggered", "an illegal memory access was encountered",
       "cuda error: misaligned address", "cuda error: an illegal instruction",
       "unspecified launch failure", "uncorrectable ecc error"});
}

int sticky_code(const Case& c) {
  if (c.failure == nullptr) return 0;
  for (const int code : {c.failure->note.context_error, c.call().inner_status, c.call().status}) {
    if (cuguard::is_sticky(code)) return code;
  }
  return c.failure->note.context_error;
}

/// With its template arguments, which often say what a generic kernel does.
std::string kernel_name(std::string name) {
  constexpr std::string_view kAnonymous = "(anonymous namespace)::";
  for (size_t at = name.find(kAnonymous); at != std::string::npos; at = name.find(kAnonymous))
    name.erase(at, kAnonymous.size());
  if (name.starts_with("void ")) name.erase(0, sizeof "void");
  const size_t parameters = name.rfind(">(");
  return name.substr(0, parameters != std::string::npos ? parameters + 1 : name.find('('));
}

Finding explain_device_fault(const Case& c) {
  const int code = sticky_code(c);
  const bool is_assert = code == 710 || (code == 0 && c.exception_mentions({"assert"}));
  const bool is_hardware =
      code == 214 || code == 220 || code == 226 || c.exception_mentions({"uncorrectable"});
  Finding finding = c.finding(is_hardware ? "the GPU reported a hardware error"
                              : is_assert ? "an earlier kernel failed an assert on the GPU"
                                          : "an earlier kernel faulted on the GPU");
  if (code != 0) {
    finding.add(fmt::format("That call only met the error: the context already carried {}.",
                            status_text(Library::Driver, code)));
  }
  const std::vector<Kernel> kernels =
      c.record.kernels(c.failure != nullptr ? c.failure->note.incident : 0);
  if (!kernels.empty())
    finding.add("The last kernels launched, newest first. They are suspects, not proof:");
  constexpr size_t kShown = 4;
  Lines shown;
  for (const Kernel& kernel : kernels) {
    const std::string site = python_site(c.record.stack(0, kernel.note.python_stack).python, 1);
    const std::string name =
        kernel.name.empty() ? "a kernel without a name" : shorten(kernel_name(kernel.name), 100);
    const std::string line = "  " + name + (site.empty() ? "" : ", after the call at " + site);
    if (shown.size() < kShown && (shown.empty() || shown.back() != line)) shown.push_back(line);
  }
  for (std::string& line : shown) finding.add(std::move(line));
  finding.remedy = c.process.variable("CUDA_LAUNCH_BLOCKING") == "1"
                       ? "launches were blocking, so the last kernel is the one. compute-sanitizer "
                         "shows the access."
                       : "run again with CUDA_LAUNCH_BLOCKING=1 to stop at the faulting kernel, or "
                         "under compute-sanitizer.";
  if (is_assert)
    finding.remedy +=
        " The assert's text is in the job's stderr; an index or a label out of range is the usual "
        "reason.";
  if (is_hardware)
    finding.remedy =
        "move the job off this GPU, and report it: see nvidia-smi -q -d ECC, and Xid lines in "
        "dmesg.";
  return finding;
}

Finding explain_unknown(const Case& c) {
  const std::string_view name = library_name(c.library());
  Finding finding = c.finding(fmt::format("{} failed, and no known cause fits", name));
  finding.add(memory_aside(c));
  Lines facts;
  const std::string version = library_version(c.process, c.library());
  if (!version.empty()) facts.push_back(fmt::format("{} {}", name, version));
  if (c.process.header.driver_version != 0)
    facts.push_back("driver for CUDA " + version_text(c.process.header.driver_version));
  if (const Device* device = device_of(c.process, c.call())) {
    facts.push_back(fmt::format("{} (compute capability {}.{})", device->name,
                                device->entry.compute_major, device->entry.compute_minor));
  }
  if (!facts.empty()) finding.add("For a bug report: " + join(facts, ", ") + ".");
  constexpr int kNoCodeForGpu = 209;
  if (c.has_cuda_status({kNoCodeForGpu})) {
    finding.remedy =
        "the module has no code for this GPU: install a build that includes its compute "
        "capability.";
  } else if (c.library() == Library::Nccl) {
    finding.remedy =
        "run again with NCCL_DEBUG=WARN, and look at the other ranks' output from that moment.";
  } else if (blames_the_caller(c)) {
    finding.remedy =
        "check the call's arguments, which the library rejected: `cuguard calls --failed` shows "
        "them all.";
  } else {
    finding.remedy =
        "report it to the framework's makers, with the page that `cuguard report --html FILE` "
        "writes.";
  }
  return finding;
}

std::string signal_line(const Case& c, const Signal& crash) {
  const format::SignalNote& note = crash.note;
  std::string line = signal_name(note.signal);
  if (note.code <= 0 && note.sender_pid != 0 && note.sender_pid != c.process.header.pid) {
    return fmt::format("{}, sent by {} (pid {})", line,
                       crash.sender.empty() ? "another process" : crash.sender, note.sender_pid);
  }
  if (note.code <= 0 || note.code == SI_KERNEL) return line;
  line += fmt::format(" at address {:#x}", note.address);
  if (note.stack_overflow != 0) return line + ", just past the thread's stack: a stack overflow";
  if (!crash.mapping.empty()) return line + ", in the mapping " + shorten(crash.mapping, 160);
  return line + (note.address < 4096 ? " (a null pointer, or near one)" : ", which is not mapped");
}

std::string crash_remedy(const Signal& crash, const Stack& stack) {
  const Module* top = stack.native.empty() ? nullptr : stack.native[0].module;
  if (top != nullptr && top->note.is_shim != 0 && crash.note.code > 0) {
    return "the fault is in cuguard's own code: run without it, and send its makers this report.";
  }
  if (crash.note.stack_overflow != 0)
    return "look in the stack below for endless recursion, or raise the stack's size (ulimit -s).";
  if (crash.note.signal == SIGABRT)
    return "read the job's stderr, where an abort prints its reason. The stack below shows who "
           "called it.";
  if (crash.note.signal == SIGILL)
    return "check that this module was built for this CPU; the stack below shows where it stopped.";
  return "look in the crashing thread's stack, below, for the first frame of an extension, a hook "
         "or your own code, and check what it passed on.";
}

Finding explain_crash(const Case& c) {
  const Signal& crash = *c.death.crash;
  Finding finding{.process = &c.process, .rank = c.process.rank, .time = crash.time};
  finding.add(signal_line(c, crash));
  const auto stacks = c.record.thread_stacks(
      [&](const format::StackNote& note, double) { return note.incident == crash.note.incident; });
  const auto culprit = std::ranges::find(stacks, crash.note.thread,
                                         [](const ThreadStack& each) { return each.note.thread; });
  const Stack stack = culprit != stacks.end() ? culprit->stack : Stack();

  // The top frames are often the C library's, which only did as it was told.
  Lines frames;
  std::string module;
  for (const NativeFrame& frame : stack.native) {
    const std::string_view name = frame.module != nullptr ? base_name(frame.module->path) : "";
    const bool carries = is_system_frame(frame) || mentions(name, {"libffi"});
    if (frames.empty() || !carries) frames.push_back(native_frame_text(frame, c.symbols));
    if (carries || frame.module == nullptr) continue;
    module = name;
    break;
  }
  if (!frames.empty()) finding.add("in " + join(frames, "  <  ", 3));
  if (c.failure != nullptr) finding.add("inside " + call_text(c.process, c.call()));
  const ThreadStack* leader = leading_thread(stacks, c.process);
  if (!stack.python.empty()) {
    finding.add("at " + python_site(stack.python));
    finding.site = python_site(stack.python, 1);
  } else if (leader != nullptr && !leader->stack.python.empty()) {
    const std::string name =
        culprit != stacks.end() && !culprit->name.empty() ? " (" + culprit->name + ")" : "";
    finding.add(fmt::format("on a thread without Python frames{}, while Python was at {}", name,
                            python_site(leader->stack.python)));
    finding.site = python_site(leader->stack.python, 1);
  } else if (!frames.empty()) {
    finding.site = frames.back();
  }
  finding.add(c.process.has_flag(format::kUsedCuda) ? memory_aside(c)
                                                    : "This process had not used CUDA.");
  finding.summary = fmt::format("native code crashed with {}{}", signal_name(crash.note.signal),
                                module.empty() ? "" : " in " + module);
  finding.remedy = crash_remedy(crash, stack);
  return finding;
}

Finding explain_application_error(const Case& c) {
  if (c.exception() != nullptr) {
    Finding finding = c.finding(fmt::format(
        "the application raised {}, with no GPU failure behind it", c.exception()->type));
    finding.remedy = "fix the error at that line; its stack is below.";
    if (blames_a_peer(*c.exception())) {
      finding.summary = fmt::format(
          "the application raised {}, about another process that left no sign of its own",
          c.exception()->type);
      finding.remedy =
          "look at the output of the other processes, and of the launcher, from just before that "
          "moment.";
    }
    return finding;
  }
  Finding finding = c.finding(
      fmt::format("the application {}, with no GPU failure behind it", ending_text(c.process)));
  finding.add("It left no uncaught exception, signal or failed call that explains this.");
  const std::vector<Call> last = c.record.last_calls(1);
  if (!last.empty()) {
    const std::string site = site_text(c.record.stack(last[0]), c.symbols);
    finding.add(fmt::format("Its last recorded call, {} earlier, was {} ({}){}",
                            duration_text(c.death.onset - seconds(last[0].time)),
                            call_text(c.process, last[0]), outcome_text(c.process, last[0]),
                            site.empty() ? "." : " at " + site));
  }
  finding.remedy = "read the job's own output for the reason.";
  return finding;
}

}  // namespace

const Rule kDeviceFault = {Cause::DeviceFault, context_was_ruined, explain_device_fault};
const Rule kUnknown = {Cause::Unknown,
                       [](const Case& c) { return c.failure != nullptr && !c.crashed_in_call(); },
                       explain_unknown};
const Rule kNativeCrash = {
    Cause::NativeCrash,
    [](const Case& c) { return c.death.crash.has_value() && c.exception() == nullptr; },
    explain_crash};
const Rule kApplicationError = {Cause::ApplicationError, [](const Case&) { return true; },
                                explain_application_error};

}  // namespace cuguard::tool
