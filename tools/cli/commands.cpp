#include "cli/commands.h"

namespace cuguard::cli {

std::vector<Command> all_commands() { return {path_command()}; }

}  // namespace cuguard::cli
