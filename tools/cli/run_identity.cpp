#include "cli/run_identity.h"

#include <fmt/format.h>

#include <array>
#include <ctime>
#include <random>
#include <vector>

namespace cuguard::cli {
namespace {

using Variables = std::function<std::string(const char*)>;

struct Launcher {
  const char* name;
  const char* rank;
  const char* size;
  /// Variables that are equal on all the ranks of a launch, and tell launches apart.
  std::vector<const char*> marks;
};

/// Innermost first: srun starts mpirun's daemons and torchrun's agents, not the other way round.
const std::vector<Launcher>& launchers() {
  static const std::vector<Launcher> kAll = {
      {"torch",
       "RANK",
       "WORLD_SIZE",
       {"TORCHELASTIC_RUN_ID", "TORCHELASTIC_RESTART_COUNT", "MASTER_ADDR", "MASTER_PORT",
        "SLURM_STEP_ID"}},
      {"mpi",
       "OMPI_COMM_WORLD_RANK",
       "OMPI_COMM_WORLD_SIZE",
       {"PMIX_NAMESPACE", "OMPI_MCA_ess_base_jobid", "OMPI_MCA_orte_precondition_transports"}},
      {"pmi", "PMI_RANK", "PMI_SIZE", {"PMI_JOBID", "SLURM_STEP_ID"}},
      {"slurm", "SLURM_PROCID", "SLURM_STEP_NUM_TASKS", {"SLURM_STEP_ID"}},
  };
  return kAll;
}

/// A folder that torchrun's agent makes anew for each launch. Agents on other hosts have others.
std::string agent_folder(const Variables& variable) {
  if (variable("WORLD_SIZE") != variable("LOCAL_WORLD_SIZE")) return "";
  const std::string file = variable("TORCHELASTIC_ERROR_FILE");
  const size_t attempt = file.rfind("/attempt_");
  return attempt == std::string::npos ? "" : file.substr(0, attempt);
}

std::string shared_id(const Launcher& launcher, const Variables& variable) {
  std::string marks = agent_folder(variable) + variable(launcher.size);
  for (const char* name : launcher.marks) marks += "\n" + variable(name);
  for (const char* name : {"SLURM_JOB_ID", "SLURM_RESTART_COUNT", "PBS_JOBID", "LSB_JOBID"}) {
    marks += "\n" + variable(name);
  }
  uint64_t hash = 0xcbf29ce484222325;  // FNV-1a: std::hash need not agree between two builds.
  for (const unsigned char letter : marks) hash = (hash ^ letter) * 0x100000001b3;
  return fmt::format("{}-{:016x}", launcher.name, hash);
}

}  // namespace

std::string fresh_run_id() {
  const std::time_t now = std::time(nullptr);
  std::tm local{};
  std::array<char, 32> time{};
  std::strftime(time.data(), time.size(), "%Y%m%d-%H%M%S", localtime_r(&now, &local));
  return fmt::format("{}-{:06x}", time.data(), std::random_device()() & 0xffffffU);
}

RunIdentity identify_run(const Variables& variable) {
  const std::string inherited = variable("CUGUARD_RUN_ID");
  for (const Launcher& launcher : launchers()) {
    const std::string rank = variable(launcher.rank);
    const std::string size = variable(launcher.size);
    // A step of one task may be an interactive shell, in which each command is a launch.
    if (rank.empty() || size.empty() || size == "1") continue;
    return {.id = inherited.empty() ? shared_id(launcher, variable) : inherited,
            .has_peers = true,
            .is_first = rank == "0"};
  }
  return {.id = inherited.empty() ? fresh_run_id() : inherited};
}

}  // namespace cuguard::cli
