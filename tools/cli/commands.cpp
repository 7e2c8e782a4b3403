#include "cli/commands.h"

namespace cuguard::cli {

std::vector<Command> all_commands() { return {}; }

}  // namespace cuguard::cli
