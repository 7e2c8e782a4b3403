#include <fmt/format.h>

#include <array>
#include <memory>

#include "cli/commands.h"
#include "cli/run_environment.h"
#include "cli/run_job.h"
#include "cli/run_report.h"

namespace cuguard::cli {
namespace {

struct SettingOption {
  const char* name;
  const char* variable;
  const char* value_name;
  const char* help;
  std::optional<std::string> value;
};

struct RunOptions {
  std::array<SettingOption, 7> settings = {{
      {"--reserve", "CUGUARD_RESERVE", "SIZE", "Memory to keep for libraries: 256M, 2% or 0"},
      {"--rescue", "CUGUARD_RESCUE", "on|off", "Empty the framework's cache when a call starves"},
      {"--dir", "CUGUARD_DIR", "FOLDER", "Where dumps go; expands %h, %j, %p and %q{VAR}"},
      {"--log", "CUGUARD_LOG", "LEVEL", "off, error, warn, info or calls"},
      {"--log-file", "CUGUARD_LOG_FILE", "FILE", "Where the log goes instead of stderr"},
      {"--hang-after", "CUGUARD_HANG_AFTER", "TIME", "Save stacks when a collective takes so long"},
      {"--record-size", "CUGUARD_RECORD_SIZE", "SIZE", "The size of one process's record"},
  }};
  std::vector<std::string> command;
};

int run(const RunOptions& options) {
  if (options.command.empty()) {
    throw std::runtime_error("run needs a command, as in: cuguard run -- python train.py");
  }
  for (const SettingOption& option : options.settings) {
    if (option.value) set_variable(option.variable, *option.value);
  }
  const RunIdentity identity = identify_run(variable);
  CheckedSettings checked = check_settings();
  for (const std::string& problem : checked.unknown_names) {
    if (identity.is_first) fmt::print(stderr, "cuguard: {}; ignoring it\n", problem);
  }
  for (const std::string& problem : checked.bad_values) {
    fmt::print(stderr, "cuguard: {}; the command was not started\n", problem);
  }
  if (!checked.bad_values.empty()) return kCouldNot;

  preload_shim();
  if (!checked.settings.enable) return exec_job(options.command);
  anchor_dump_folder(checked.settings);
  set_variable(kRunVariable.data(), identity.id);
  const RunReporter reporter(checked.settings, identity);

  const JobEnd end = run_job(options.command);
  try {
    if (end.wait_status == 0) {
      reporter.job_succeeded();
    } else if (end.started) {
      reporter.job_failed(end.wait_status);
    }
  } catch (const std::exception& error) {
    // Not fmt::print, which throws when stderr is gone: the job's status must get out.
    std::fprintf(stderr, "cuguard: no report: %s\n", error.what());
  }
  return end_like(end.wait_status);
}

}  // namespace

Command run_command() {
  auto options = std::make_shared<RunOptions>();
  Command command = {
      .name = "run",
      .summary = "Run a command under the shim, and explain it if it fails",
      .example = "cuguard run --reserve 512M -- python train.py\nsrun cuguard run python train.py",
      .trailing_command = &options->command,
      .run = [options] { return run(*options); }};
  for (SettingOption& option : options->settings) {
    command.options.push_back({option.name, fmt::format("{} ({})", option.help, option.variable),
                               &option.value, option.value_name});
  }
  return command;
}

}  // namespace cuguard::cli
