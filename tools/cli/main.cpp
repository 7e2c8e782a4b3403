#include <CLI/CLI.hpp>
#include <algorithm>
#include <cstdio>
#include <span>
#include <string_view>

#include "cli/command.h"
#include "supervisor/guard.h"
#include "supervisor/job.h"

namespace cuguard::cli {
namespace {

template <typename Value>
CLI::Option* bind_value(CLI::App& app, const Option& option, Value& target) {
  return app.add_option(option.names, target, option.help);
}

/// Left to the parser, an empty value would count as an option that was not given.
CLI::Option* bind_value(CLI::App& app, const Option& option, std::optional<std::string>& target) {
  return app.add_option_function<std::string>(
      option.names, [&target](const std::string& value) { target = value; }, option.help);
}

void add_option(CLI::App& app, const Option& option) {
  std::visit(
      [&]<typename Value>(Value* target) {
        if constexpr (std::is_same_v<Value, bool>) {
          app.add_flag(option.names, *target, option.help);
        } else {
          CLI::Option* added = bind_value(app, option, *target);
          added->type_name(option.value_name);
          // Otherwise `--libraries DIR dumps` would take the path for a second folder.
          if (option.names.starts_with('-')) added->allow_extra_args(false);
        }
      },
      option.target);
}

void add_command(CLI::App& app, const Command& command) {
  CLI::App* added = app.add_subcommand(command.name, command.summary);
  std::string footer = "Example:\n  ";
  for (const char letter : command.example) {
    footer += letter == '\n' ? "\n  " : std::string(1, letter);
  }
  added->footer(footer);
  added->prefix_command(command.trailing_command != nullptr);
  for (const Option& option : command.options) add_option(*added, option);
}

/// The parser takes the next word for the value of `--option=`, as a script's unset variable leaves
/// it.
void refuse_empty_values(std::span<const std::string> words) {
  for (const std::string& word : words) {
    if (word.starts_with("--") && word.find('=') == word.size() - 1)
      throw std::runtime_error(word + " has no value");
  }
}

int dispatch(std::vector<std::string> words) {
  CLI::App app("Guards a GPU job's memory, records its calls, and explains its failures.",
               "cuguard");
  app.set_version_flag("--version", "cuguard " CUGUARD_VERSION);
  app.footer("Example:\n  cuguard run -- python train.py\n  cuguard report cuguard-dumps");
  app.require_subcommand(0, 1);
  const std::vector<Command> commands = all_commands();
  for (const Command& command : commands) add_command(app, command);

  const auto chosen = std::ranges::find(commands, words.empty() ? "" : words[0], &Command::name);
  const bool has_trailing = chosen != commands.end() && chosen->trailing_command != nullptr;
  std::vector<std::string> from_dashes;
  if (has_trailing) {
    const auto dashes = std::ranges::find(words, "--");
    from_dashes.assign(dashes, words.end());
    words.erase(dashes, words.end());
  }
  try {
    app.parse(std::vector(words.rbegin(), words.rend()));
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : kCouldNot;
  }
  if (chosen == commands.end()) {
    std::fputs(app.help().c_str(), stderr);
    return kCouldNot;
  }
  refuse_empty_values(std::span(words).first(words.size() - app.remaining_size(true)));
  if (has_trailing) {
    std::vector<std::string>& trailing = *chosen->trailing_command;
    trailing = app.get_subcommand(chosen->name)->remaining();
    if (!trailing.empty() && trailing[0].starts_with('-')) {
      throw std::runtime_error(chosen->name + " has no option " + without_values(trailing[0]));
    }
    // After CMD has begun, a `--` is CMD's own.
    const bool separates = trailing.empty() && !from_dashes.empty();
    trailing.insert(trailing.end(), from_dashes.begin() + (separates ? 1 : 0), from_dashes.end());
  }
  // A job must be started by the only thread, since it is forked and takes our signals.
  return has_trailing ? chosen->run() : with_full_stack(chosen->run);
}

}  // namespace
}  // namespace cuguard::cli

int main(int argc, char** argv) {
  cuguard::cli::hold_closed_standard_descriptors();
  try {
    return cuguard::cli::dispatch({argv + 1, argv + argc});
  } catch (const std::exception& error) {
    std::fprintf(stderr, "cuguard: %s\n", error.what());
    return cuguard::cli::kCouldNot;
  }
}
