#include "crash/summary.h"

#include "base/log.h"
#include "base/utf8.h"
#include "cuguard/signal_names.h"
#include "record/calls.h"
#include "record/functions.h"
#include "record/storage.h"

namespace cuguard::crash {
namespace {

using namespace format;

constexpr size_t kShownFrames = 4;

void append_signal(int signal, Message& message) {
  const SignalName name = name_of_signal(signal);
  message << name.stem;
  if (name.number >= 0) message << name.number;
}

void append_call_line(const char* label, const Call* call, Message& message) {
  if (call == nullptr) return;
  record::append_call(message << "  " << label << ' ', *call);
  if (call->state == CallState::Returned && call->status != 0) {
    record::append_status(message << " returned ", call->function, call->status);
  }
  record::append_free_memory(message << ", with ", call->device, call->free_bytes);
  message << '\n';
}

void append_last_calls(Message& message) {
  const Call* failed = record::latest_call([](const Call& call) { return call.flags & kFailed; });
  const Call* last = record::latest_call([](const Call&) { return true; });
  append_call_line("last failure:", failed, message);
  if (last != failed) append_call_line("last call:", last, message);
}

}  // namespace

void append_dump_lines(Message& message) {
  const std::string_view path = record::dump_path();
  if (path.empty()) {
    message << "  no folder could take the dump\n";
    return;
  }
  message << "  dump: " << Plain{path} << '\n';
  if (!record::dump_is_stranded()) return;
  append_report_command(path, message << "  read it with: ");
  message << '\n';
}

void append_report_command(std::string_view path, Message& message) {
  const std::string_view folder(path.data(), path.rfind('/'));
  const auto has_any = [folder](std::string_view letters) {
    return folder.find_first_of(letters) != std::string_view::npos;
  };
  // The log writes a stray byte as \xNN, which is how a shell takes it in these quotes.
  const bool has_escapes = has_any("'") || utf8_length(folder) < folder.size();
  const char* quote = has_escapes || has_any(" !\"$&()*;<>?[\\]`{|}") ? "'" : "";
  message << "cuguard report " << (has_escapes ? "$" : "") << quote;
  for (const char& letter : folder) {
    if (has_escapes && (letter == '\'' || letter == '\\')) message << '\\';
    message << Plain{{&letter, 1}};
  }
  message << quote;
}

void print_crash_summary(const siginfo_t& info, const stacks::ThreadStack& stack) {
  if (!record::has_flag(kUsedCuda)) return;
  Message message;
  append_signal(info.si_signo, message);
  if (info.si_code > 0) message << " at address 0x" << Hex{word(info.si_addr)};
  message << " in thread " << stack.thread << " of process " << process.pid << '\n';
  const char* separator = "  in ";
  for (const Word address : stack.native().first(std::min(stack.count, kShownFrames))) {
    stacks::append_address(address, message << separator);
    separator = "  <  ";
  }
  if (stack.count > 0) message << '\n';
  if (!stack.python.empty()) {
    python::append_site(stack.python.view(), message << "  at ");
    message << '\n';
  }
  const Call* open_call = record::latest_call([&stack](const Call& call) {
    return call.thread == stack.thread && call.state == CallState::Entered;
  });
  append_call_line("inside", open_call, message);
  if (open_call == nullptr) append_last_calls(message);
  append_dump_lines(message);
  log_safely(LogLevel::Error, message.view());
}

void print_essentials_if_stranded() {
  const Header& header = record::header();
  const bool is_clean = header.ending == Ending::Exited && header.ending_value == 0;
  if (!record::has_flag(kUsedCuda) || !record::dump_is_stranded() ||
      (is_clean && !record::has_flag(kHasFailure))) {
    return;
  }
  Message message;
  message << "process " << process.pid << " on " << Plain{host_name().view()};
  if (header.ending == Ending::Signaled) {
    append_signal(header.ending_value, message << " was ended by ");
  } else {
    message << " exited with status " << header.ending_value;
  }
  message << ", and its dump did not reach the dump folder\n";
  append_last_calls(message);
  append_dump_lines(message);
  log_safely(LogLevel::Error, message.view());
}

}  // namespace cuguard::crash
