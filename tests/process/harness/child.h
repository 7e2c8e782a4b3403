// A child process in its own process group, with its output in files and a time limit.
#pragma once

#include <sys/types.h>

#include <chrono>
#include <filesystem>
#include <functional>
#include <map>
#include <string>
#include <vector>

namespace cuguard::test {

using Command = std::vector<std::string>;
using Environment = std::map<std::string, std::string>;
using Seconds = std::chrono::duration<double>;
using Path = std::filesystem::path;

inline constexpr Seconds kTimeLimit{60};

struct Outcome {
  std::string ending;  ///< Such as "exit 0" or "SIGSEGV", or "timed out".
  std::string out;
  std::string err;
  bool dumped_core = false;
  Seconds took{};
  pid_t pid = 0;

  /// The number after `label` in `out`.
  [[nodiscard]] uint64_t number(const std::string& label) const;
};

class Child {
 public:
  Child(const Command& command, const Environment& environment, const Path& folder);
  Child(const Child&) = delete;
  Child& operator=(const Child&) = delete;
  /// Kills what is left of its process group.
  ~Child();

  [[nodiscard]] pid_t pid() const { return pid_; }
  void send(int signal) const;
  /// Fails the test when the text does not come to stdout or stderr.
  void await(const std::string& text) const;
  [[nodiscard]] std::string errors() const;
  /// Also prints the outcome, which the runner shows when the test fails.
  Outcome wait(Seconds limit = kTimeLimit);

 private:
  std::string title_;
  int out_;
  int err_;
  pid_t pid_;
  bool reaped_ = false;
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
};

/// Asks again and again, and says whether the condition came true in time.
bool eventually(const std::function<bool()>& condition, Seconds limit = Seconds(30));
void pause_for(Seconds time);
std::string read_file(const Path& path);
void write_file(const Path& path, const std::string& text);
size_t count_of(const std::string& text, const std::string& part);

}  // namespace cuguard::test
