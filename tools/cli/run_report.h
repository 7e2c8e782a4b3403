// What `cuguard run` says once its job has ended. A launch gets one report, however many
// `cuguard run`s it has: whoever creates the report's file prints it.
#pragma once

#include "cli/run_folders.h"
#include "cli/run_identity.h"

namespace cuguard::cli {

class RunReporter {
 public:
  /// To be made before the job starts.
  RunReporter(const Settings& settings, RunIdentity identity);

  void job_succeeded() const;
  void job_failed(int wait_status) const;

 private:
  DumpFolders folders_;
  RunIdentity identity_;
  bool warns_;
  std::filesystem::path file_;
};

}  // namespace cuguard::cli
