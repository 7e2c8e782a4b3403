// How a command describes itself. Only main.cpp includes the command-line parser. To add a
// command, write one file with a function that returns a Command, and list it in commands.cpp.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <variant>
#include <vector>

namespace cuguard::cli {

/// The exit status of a command that could not do its job.
inline constexpr int kCouldNot = 2;

struct Option {
  std::string names;  ///< "-o,--output"; a name without a dash is positional.
  std::string help;
  /// A bool is a flag. The target must live as long as Command::run does.
  std::variant<bool*, int*, std::string*, std::optional<std::string>*, std::vector<std::string>*>
      target;
  std::string value_name;  ///< Such as "FILE".
};

struct Command {
  std::string name;
  std::string summary;
  std::string example;  ///< Shown at the end of --help; may have several lines.
  std::vector<Option> options;
  /// Where given, it receives CMD...: all that follows `--` or the first word that is no option.
  std::vector<std::string>* trailing_command = nullptr;
  /// Returns the exit status. The text of an exception is printed, and the status is kCouldNot.
  std::function<int()> run;
};

std::vector<Command> all_commands();

}  // namespace cuguard::cli
