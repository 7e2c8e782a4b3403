// What a user gets from some dumps. All that a test of the tool includes.
#pragma once

#include <csignal>

#include "builder.h"
#include "unit/catch.h"

namespace cuguard::tool::test {

using Job = std::vector<DumpBuilder>;

struct Verdict {
  std::string cause;
  std::string detail;
  bool proven = false;
  int rank = -1;  ///< -1 when no rank is to blame.
  std::string remedy;
  std::string text;                   ///< The whole report.
  std::vector<std::string> findings;  ///< Their causes.
  std::vector<std::string> runs;      ///< The cause of each, oldest first.
  uint64_t advised_reserve = 0;
  bool is_blocked = false;  ///< --end-hang-after would end it.

  /// Down to the end of the consequences and findings.
  std::string first_screen() const;
};

Verdict verdict_of(const Job& job);
inline Verdict verdict_of(const DumpBuilder& process) { return verdict_of(Job{process}); }
/// Text, coloured text, JSON, page, calls, table and trace. Throws as the commands would.
std::vector<std::string> every_output(const std::string& dump);

/// Ranks that have finished 20 collectives of communicator 1, each on a card of its own.
Job ranks_at_work(int size);

/// A new folder, removed with all in it at the end of the test.
class Folder {
 public:
  Folder();
  ~Folder();
  Folder(const Folder&) = delete;
  Folder& operator=(const Folder&) = delete;

  /// Returns the file's path.
  std::string write(const std::string& name, const std::string& bytes) const;
  bool holds(const std::string& name) const;

  std::string path;
};

struct CommandResult {
  int status;
  std::string output;  ///< stdout and stderr.
};

/// Runs build/cuguard through the shell, which can also set variables `before` it.
CommandResult run_tool(const std::string& arguments, const std::string& before = "");
CommandResult shell(const std::string& line);

}  // namespace cuguard::tool::test

using namespace cuguard::tool::test;
using cuguard::format::HolderKind;
using cuguard::format::Library;

#define CHECK_SAYS(text, part) CHECK_THAT(text, ContainsSubstring(part))
#define CHECK_OMITS(text, part) CHECK_THAT(text, !ContainsSubstring(part))
