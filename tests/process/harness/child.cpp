#include "process/harness/child.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstring>
#include <fstream>
#include <iostream>
#include <sstream>
#include <stdexcept>
#include <thread>

namespace cuguard::test {
namespace {

int output_file() {
  const int file = memfd_create("output", MFD_CLOEXEC);
  fcntl(file, F_SETFL, O_APPEND);
  return file;
}

std::string contents(int file) { return read_file("/proc/self/fd/" + std::to_string(file)); }

std::vector<char*> pointers(std::vector<std::string>& texts) {
  std::vector<char*> result;
  result.reserve(texts.size() + 1);
  for (std::string& text : texts) result.push_back(text.data());
  result.push_back(nullptr);
  return result;
}

[[noreturn]] void become(Command command, const Environment& environment) {
  rlimit core{};
  getrlimit(RLIMIT_CORE, &core);
  core.rlim_cur = 0;
  setrlimit(RLIMIT_CORE, &core);
  for (int number = 1; number < SIGRTMIN; ++number) signal(number, SIG_DFL);
  std::vector<std::string> variables;
  for (const auto& [name, value] : environment) variables.push_back(name + "=" + value);
  execvpe(command[0].c_str(), pointers(command).data(), pointers(variables).data());
  perror(command[0].c_str());
  _exit(127);
}

std::string ending_of(int status) {
  if (WIFEXITED(status)) return "exit " + std::to_string(WEXITSTATUS(status));
  const std::map<int, std::string> names = {
      {SIGSEGV, "SIGSEGV"}, {SIGBUS, "SIGBUS"},   {SIGABRT, "SIGABRT"}, {SIGFPE, "SIGFPE"},
      {SIGILL, "SIGILL"},   {SIGTERM, "SIGTERM"}, {SIGKILL, "SIGKILL"}, {SIGINT, "SIGINT"}};
  const auto found = names.find(WTERMSIG(status));
  return found != names.end() ? found->second : strsignal(WTERMSIG(status));
}

std::string shortened(const std::string& text) {
  constexpr size_t kEnd = 2500;
  if (text.size() <= 2 * kEnd) return text;
  return text.substr(0, kEnd) + "\n[...]\n" + text.substr(text.size() - kEnd);
}

}  // namespace

uint64_t Outcome::number(const std::string& label) const {
  const size_t place = out.find(label + " ");
  if (place == std::string::npos) throw std::runtime_error("the output has no " + label);
  return std::stoull(out.substr(place + label.size()), nullptr, 0);
}

Child::Child(const Command& command, const Environment& environment, const Path& folder)
    : out_(output_file()), err_(output_file()), pid_(fork()) {
  if (pid_ < 0) throw std::runtime_error("fork failed");
  setpgid(pid_, pid_);
  if (pid_ == 0) {
    dup2(open("/dev/null", O_RDONLY | O_CLOEXEC), STDIN_FILENO);
    dup2(out_, STDOUT_FILENO);
    dup2(err_, STDERR_FILENO);
    std::filesystem::current_path(folder);
    become(command, environment);
  }
  for (const std::string& word : command) title_ += Path(word).filename().string() + " ";
}

Child::~Child() {
  if (!reaped_) wait(Seconds(0));
  close(out_);
  close(err_);
}

void Child::send(int signal) const { kill(pid_, signal); }
std::string Child::errors() const { return contents(err_); }

void Child::await(const std::string& text) const {
  if (!eventually([&] { return count_of(contents(out_) + errors(), text) > 0; })) {
    throw std::runtime_error(title_ + "never printed '" + text + "'");
  }
}

Outcome Child::wait(Seconds limit) {
  // It stays a zombie until its group has been killed, so that the group's id is still ours.
  const bool ended = eventually(
      [&] {
        siginfo_t info{};
        return waitid(P_PID, pid_, &info, WEXITED | WNOHANG | WNOWAIT) == 0 && info.si_pid != 0;
      },
      limit);
  const Seconds took = std::chrono::steady_clock::now() - start_;
  kill(-pid_, SIGKILL);
  int status = 0;
  waitpid(pid_, &status, 0);
  reaped_ = true;
  Outcome outcome{ended ? ending_of(status) : "timed out",  contents(out_), errors(),
                  WIFSIGNALED(status) && WCOREDUMP(status), took,           pid_};
  std::cout << "--- " << title_ << "(pid " << pid_ << "): " << outcome.ending << " after "
            << took.count() << " s\n"
            << shortened(outcome.out) << shortened(outcome.err) << std::flush;
  return outcome;
}

bool eventually(const std::function<bool()>& condition, Seconds limit) {
  const auto start = std::chrono::steady_clock::now();
  while (!condition()) {
    const Seconds waited = std::chrono::steady_clock::now() - start;
    if (waited >= limit) return false;
    pause_for(std::min(Seconds(0.05), Seconds(0.001) + waited / 20));
  }
  return true;
}

void pause_for(Seconds time) { std::this_thread::sleep_for(time); }

std::string read_file(const Path& path) {
  std::ostringstream text;
  text << std::ifstream(path).rdbuf();
  return std::move(text).str();
}

void write_file(const Path& path, const std::string& text) {
  std::filesystem::create_directories(path.parent_path());
  std::ofstream(path) << text;
}

size_t count_of(const std::string& text, const std::string& part) {
  size_t count = 0;
  for (size_t at = text.find(part); at != std::string::npos; at = text.find(part, at + 1)) ++count;
  return count;
}

}  // namespace cuguard::test
