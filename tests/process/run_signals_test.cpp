#include "process/harness/harness.h"

namespace {

/// Prints each signal as it comes, and leaves when a little time has passed after SIGTERM.
constexpr const char* kListener = R"(
    watched = {signal.SIGINT, signal.SIGTERM, signal.SIGUSR1, signal.SIGHUP, signal.SIGRTMIN}
    signal.pthread_sigmask(signal.SIG_BLOCK, watched)
    if "apart" in sys.argv:
        os.setpgid(0, 0)
    print("ready", os.getpid())
    patience = 30
    while taken := signal.sigtimedwait(watched, patience):
        print(signal.Signals(taken.si_signo).name, "from", taken.si_pid)
        if taken.si_signo == signal.SIGTERM:
            patience = 1
)";

Command under_run(Command command) {
  command.insert(command.begin(), {built("cuguard"), "run", "--"});
  return command;
}

bool has_status(const std::string& process, const std::string& line) {
  return count_of(read_file("/proc/" + process + "/status"), "\n" + line) > 0;
}

std::vector<pid_t> children_of(pid_t parent) {
  std::vector<pid_t> children;
  for (const auto& entry : std::filesystem::directory_iterator("/proc")) {
    const std::string name = entry.path().filename();
    if (isdigit(name[0]) != 0 && has_status(name, "PPid:\t" + std::to_string(parent) + "\n")) {
      children.push_back(std::stoi(name));
    }
  }
  return children;
}

std::unique_ptr<Child> start_listener(Job& job, const std::string& option = "together") {
  Command listener = job.python(kListener);
  listener.push_back(option);
  auto run = job.start_without_shim(under_run(listener));
  run->await("ready");
  REQUIRE(eventually([&] { return children_of(run->pid()).size() == 2; }));
  return run;
}

/// Sends four signals in turn with `send`, and expects each to arrive once, with us as its sender.
void check_each_arrives_once(const std::function<void(pid_t, int)>& send,
                             const std::string& option = "together") {
  Job job;
  const auto run = start_listener(job, option);
  std::string expected;
  for (const auto& [number, name] :
       {std::pair(SIGUSR1, "SIGUSR1"), std::pair(SIGINT, "SIGINT"), std::pair(SIGRTMIN, "SIGRTMIN"),
        std::pair(SIGTERM, "SIGTERM")}) {
    send(run->pid(), number);
    run->await(name);
    expected += name + (" from " + std::to_string(getpid())) + "\n";
  }
  const Outcome outcome = run->wait();
  CHECK(outcome.ending == "exit 0");
  CHECK(outcome.out.substr(outcome.out.find('\n') + 1) == expected);
}

}  // namespace

TEST_CASE("run passes on a signal that was sent to it alone") { check_each_arrives_once(kill); }

TEST_CASE("run does not repeat a signal that was sent to its process group") {
  check_each_arrives_once(killpg);
}

TEST_CASE("run does not repeat a signal that a scheduler sent to every process") {
  check_each_arrives_once([](pid_t run, int number) {
    for (const pid_t child : children_of(run)) kill(child, number);
    kill(run, number);
  });
}

TEST_CASE("run passes a group's signal on to a job that has left the group") {
  check_each_arrives_once(killpg, "apart");
}

TEST_CASE("run passes on a signal of its own after the same one went to the group") {
  Job job;
  const auto run = start_listener(job);
  killpg(run->pid(), SIGRTMIN);
  run->send(SIGRTMIN);
  run->send(SIGRTMIN);
  run->send(SIGTERM);
  CHECK(count_of(run->wait().out, "SIGRTMIN") == 3);
}

TEST_CASE("Killing run kills its job") {
  Job job;
  const auto run = start_listener(job);
  const std::vector<pid_t> children = children_of(run->pid());
  run->send(SIGKILL);
  for (const pid_t child : children) {
    CHECK(eventually(
        [&] { return kill(child, 0) != 0 || has_status(std::to_string(child), "State:\tZ"); }));
  }
}

TEST_CASE("run stops and continues with its job") {
  Job job;
  const auto run = start_listener(job);
  killpg(run->pid(), SIGTSTP);
  CHECK(eventually([&] { return has_status(std::to_string(run->pid()), "State:\tT"); }));
  killpg(run->pid(), SIGCONT);
  run->send(SIGTERM);
  CHECK(run->wait().ending == "exit 0");
}

TEST_CASE("A job under run reads its terminal and gets Ctrl-C once") {
  Job job;
  job.python(std::string("\n    print('read', input())") + kListener);
  std::filesystem::rename(job.folder / "job.py", job.folder / "listener.py");
  Command terminal = job.python(R"(
      import pty
      child, keyboard = pty.fork()
      if child == 0:
          os.execv(sys.argv[1], [sys.argv[1], "run", sys.executable, "-S", "listener.py"])
      screen = b""
      def expect(word):
          global screen
          while word not in screen:
              screen += os.read(keyboard, 1000)
      os.write(keyboard, b"hello\n")
      expect(b"ready")
      os.write(keyboard, b"\x03")
      expect(b"SIGINT")
      os.kill(child, signal.SIGTERM)
      expect(b"SIGTERM")
      print(screen.decode(), "status", os.waitpid(child, 0)[1])
  )");
  terminal.push_back(built("cuguard"));
  const Outcome outcome = job.run_without_shim(terminal);
  CHECK_CONTAINS(outcome.out, "read hello");
  CHECK(count_of(outcome.out, "SIGINT") == 1);
  CHECK(outcome.number("status") == 0);
}

TEST_CASE("A job under run inherits the ignored and blocked signals that it would have had") {
  Job job;
  const auto masks = [&](const Command& command) {
    Command parent = job.python(R"(
        signal.signal(signal.SIGCHLD, signal.SIG_IGN)
        signal.signal(signal.SIGHUP, signal.SIG_IGN)
        signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGUSR2})
        os.execvp(sys.argv[1], sys.argv[1:])
    )");
    parent.insert(parent.end(), command.begin(), command.end());
    const Outcome outcome = job.run_without_shim(parent);
    CHECK(outcome.ending == "exit 0");
    return outcome.out;
  };
  const Command show = {"grep", "-E", "SigBlk|SigIgn", "/proc/self/status"};
  CHECK(masks(under_run(show)) == masks(show));
}
