#include "hooks/startup.h"

#include <cstdlib>

#include "base/log.h"
#include "crash/cpp_exception.h"
#include "crash/ending.h"
#include "crash/handler.h"
#include "crash/signal_stacks.h"
#include "hooks/housekeeper.h"
#include "hooks/invocation.h"
#include "hooks/versions.h"
#include "python/frames.h"
#include "python/uncaught.h"
#include "ranks/operations.h"
#include "record/calls.h"
#include "record/journal.h"
#include "reserve/curve.h"
#include "stacks/libunwind.h"
#include "stacks/modules.h"

namespace cuguard::hooks {
namespace {

using namespace format;

/// Forked children inherit this.
struct DriverStart {
  uint32_t pid;
  python::StackText site;
};

constinit Once starting;
constinit Once said_setting_problems;
constinit DriverStart driver_start{};
PER_PROCESS Once beginning;
PER_PROCESS uint32_t has_begun = 0;
PER_THREAD bool is_beginning = false;

void on_fork_in_child() {
  record::detach();
  reset_after_fork();
  record::writer = {};
  driver::last_place = {};
  outer_call = {};
  ranks::forget_group();
}

// It is registered before the program starts, so it runs after every other exit handler.
void on_exit_handler(int status, void* /*argument*/) {
  if (is_recording() && !in_borrowed_process()) reserve::extend_curve(true);
  crash::cuguard_record_exit(status);
}

void attach_python() {
  python::find_interpreter();
  const python::Interpreter& interpreter = python::interpreter;
  record::add_fact(fact::kPython, interpreter.version.view());
  if (!interpreter.version.empty() && interpreter.layout == nullptr) {
    Message line;
    line << "this build of Python " << Plain{interpreter.version.view()}
         << " is not one whose frames cuguard can read (CPython 3.9 to 3.14, with a GIL), so "
            "Python stacks are missing";
    record::note_lack("python", line.view());
  }
  python::watch_uncaught_exceptions();
}

void prepare_record() {
  record::set_flag(kUsedCuda);
  describe_functions();
  stacks::describe_known_modules();
  if (is_forked_after_init()) {
    record::set_flag(kForkedAfterInit);
    record::add_fact(fact::kDriverInitPid, (Text<16>() << driver_start.pid).view());
    record::add_fact(fact::kDriverInitSite, driver_start.site.view());
  }
  start_housekeeper();
  crash::watch_termination();
}

}  // namespace

void start() {
  if (!starting.first()) return;
  const KeptErrno kept;
  init_process();
  if (process.settings.enable) {
    python::find_interpreter();
    crash::find_cpp_runtime();
    crash::give_first_signal_stack();
    crash::watch_fatal_signals();
    pthread_atfork(nullptr, nullptr, on_fork_in_child);
    on_exit(on_exit_handler, nullptr);
  }
  store(started, true);
}

__attribute__((constructor)) static void on_load() { start(); }

bool begin_recording() {
  if (is_beginning || in_borrowed_process()) return false;
  if (!beginning.first()) {
    wait_while(has_begun, 0, from_now(10 * kSecond));
    return is_recording();
  }
  is_beginning = true;
  if (said_setting_problems.first() && !process.setting_problems.empty()) {
    log(LogLevel::Warn, process.setting_problems.view());
  }
  if (record::open()) {
    prepare_record();
    store(record_is_ready, true);
  } else {
    log(LogLevel::Warn, "there is no memory for a record, so calls are only forwarded");
  }
  store(has_begun, 1);
  wake_all(has_begun);
  // Only now, since these take the loader's lock, which a thread that waits above may hold.
  if (is_recording()) {
    attach_python();
    crash::find_cpp_runtime();
    stacks::load_libunwind();
  }
  is_beginning = false;
  return is_recording();
}

void note_driver_start(int status) {
  if (is_recording()) note_driver_version();
  if (status == 0 && replace(driver_start.pid, 0, process.pid)) {
    python::describe_stack(python::own_thread_state(), driver_start.site);
  }
}

bool is_forked_after_init() {
  const uint32_t pid = load(driver_start.pid);
  return pid != 0 && pid != process.pid;
}

}  // namespace cuguard::hooks
