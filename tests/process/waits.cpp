// A wait is followed to whoever holds its other end, and the action follows the root.
#include <list>

#include "process/harness/harness.h"
#include "process/harness/training.h"

namespace waits {
namespace {

constexpr const char* kParts = R"py(
import fcntl, multiprocessing, queue, subprocess
from subprocess import PIPE, Popen
context = multiprocessing.get_context("fork")
def start(work, *arguments): return (child := context.Process(target=work, args=arguments)).start() or child
def beside(work): return (thread := threading.Thread(target=work, daemon=True)).start() or thread
def transfer(name, peer): call(name, None, c_size_t(8), 7, peer, world.comm, world.stream)
gpu.launch("step"), call("cudaDeviceSynchronize")
)py";

/// Loads CUDA's runtime and then an extension, as importing a framework does.
constexpr const char* kImport = R"py(
hasattr(ctypes.CDLL("libcudart.so.13"), "PyInit_framework")
)py";

struct Example {
  std::string source;
  std::string cause;
  std::string action;
  std::vector<std::string> says;
  int size = 1;
};

struct Started {
  explicit Started(const Example& its) : example(its) {
    job.set("CUGUARD_HANG_AFTER", "1s");
    const Command command =
        job.python(std::string(kParts) + (its.size > 1 ? kTwentySteps : "") + its.source);
    if (its.size > 1) {
      ranks = job.start_ranks(command, its.size);
    } else {
      ranks.push_back(job.start(command));
    }
  }

  /// What its report does not say yet.
  [[nodiscard]] std::string lack() const {
    if (job.dump_files().size() < ranks.size()) return "a dump";
    const Report report = job.report();
    std::vector<std::string> parts = example.says;
    parts.insert(parts.end(), {"[" + example.cause + "]", "Action: " + example.action + "."});
    for (const std::string& part : parts) {
      if (count_of(report.text, part) == 0) return part + ", in:\n" + report.text;
    }
    return {};
  }

  Example example;
  Job job;
  Ranks ranks;
};

void check_all(const std::vector<Example>& examples) {
  SKIP_UNLESS(!is_sanitized(), "a sanitizer's own threads and stacks are in the way");
  const std::list<Started> all(examples.begin(), examples.end());
  for (const Started& each : all) {
    INFO(each.example.source);
    std::string lack;
    eventually([&] { return (lack = each.lack()).empty(); });
    CAPTURE(lack);
    CHECK(lack.empty());
  }
}

Example deadlock(const std::string& source, std::vector<std::string> says) {
  return {source, "host-stall", "stop", std::move(says)};
}

}  // namespace

TEST_CASE("waits: a cycle through pipes, sockets, locks and joins is named, and is the code's") {
  check_all({
      deadlock(
          "(child := Popen('yes >&2; true', shell=True, stdout=PIPE, stderr=PIPE)).stdout.read(1)",
          {"deadlock", "(yes): writing to a pipe that is full", "holds the other end"}),
      deadlock("(child := Popen('cat', stdin=PIPE, stdout=PIPE)).stdin.write(bytes(1 << 20))",
               {"deadlock", "(cat)"}),
      deadlock("(child := Popen('cat', stdin=PIPE, stdout=PIPE)).stdout.read(1)",
               {"deadlock", "(cat)", "its answer"}),
      deadlock("results = context.Queue()\nstart(results.put, bytes(1 << 20)).join()",
               {"deadlock", "pipe that is full"}),
      deadlock(R"(
ours, theirs = context.Pipe()
def serve(): theirs.recv()
start(serve), theirs.close(), ours.recv())",
               {"deadlock", "in serve"}),
      deadlock(R"(
child, lines = Popen(["sh", "-c", "exec yes >&2 3>&1"], stdout=PIPE, stderr=PIPE, pass_fds=[(ends := os.pipe())[1]]), queue.Queue()
os.close(ends[1]), beside(lambda: lines.put(os.read(ends[0], 1))), lines.get())",
               {"deadlock", "(yes)"}),
      deadlock("for file in [open('a', 'w'), open('a')]: fcntl.flock(file, fcntl.LOCK_EX)",
               {"deadlock with itself"}),
      deadlock("def consume(): queue.Queue().get()\nbeside(consume).join()", {"in consume"}),
  });
}

TEST_CASE("waits: a dead producer decides the action as if it had ended the job") {
  const std::string parse = "def parse(row=7, text=''): time.sleep(0.2), float(text)\n";
  check_all({
      deadlock(parse + "beside(parse), queue.Queue().get()",
               {"died of ValueError", "float(text)", "row = 7"}),
      deadlock(parse + "start(parse), context.Queue().get()",
               {"child that had died of ValueError", "row = 7"}),
      {parse + "if rank: beside(parse), queue.Queue().get()\nworld.all_reduce(), world.wait()",
       "rank-absent",
       "stop",
       {"ValueError"},
       2},
      {"beside(lambda: open('shard')), queue.Queue().get()",
       "host-stall",
       "retry",
       {"FileNotFoundError"}},
      {"def fetch(): raise ValueError('connection reset')\nbeside(fetch), queue.Queue().get()",
       "host-stall",
       "retry",
       {"in fetch"}},
      {"ours, theirs = context.Pipe()\nstart(ours.close), start(theirs.recv), start(lambda: "
       "os.kill(os.getpid(), 9)), ours.recv()",
       "host-stall",
       "retry",
       {"SIGKILL"}},
  });
}

TEST_CASE("waits: ranks out of step are the code's fault, and a race for locks is not") {
  check_all({
      {"transfer('ncclRecv', 1 - rank), transfer('ncclSend', 1 - rank), world.wait()",
       "rank-absent",
       "stop",
       {"receives before it sends"},
       2},
      {R"(
first, second = threading.Lock(), threading.Lock()
def evict():
    with second: time.sleep(0.2), first.acquire()
with first: beside(evict), time.sleep(0.1), second.acquire())",
       "host-stall",
       "retry",
       {"in evict"}},
      {R"py(
exec(compile("def barrier(): time.sleep(100)\ndef broadcast(): time.sleep(100)", "/site-packages/torch/distributed/distributed_c10d.py", "exec"))
if rank: barrier()
broadcast())py",
       "host-stall",
       "retry",
       {"at different lines", "at another line",
        "in barrier at job.py:", "in broadcast at job.py:"},
       2},
      {R"(
batches = queue.Queue(1)
def prefetch(): threading.Event().wait()
if rank: beside(prefetch), batches.get()
world.all_reduce(), world.wait())",
       "rank-absent",
       "retry",
       {"in prefetch", "what should end each of these waits"},
       2},
  });
}

TEST_CASE("waits: a wait that leads to work or out of the job is no deadlock") {
  const std::string idle = "has had no work";
  check_all({
      {"subprocess.run([sys.executable, '-c', 'while True: sum(range(9999))'])",
       "healthy",
       "none",
       {"at work", idle}},
      {"(child := Popen(['sleep', '100'], stdout=PIPE)).stdout.read(1)", "healthy", "none", {idle}},
      {R"(
ours, theirs = context.Pipe()
start(theirs.recv), theirs.close(), beside(lambda: (time.sleep(100), ours.send(1))), ours.recv())",
       "healthy",
       "none",
       {idle}},
      {"os.read(os.pipe()[0], 1)", "healthy", "none", {idle}},
      {"while rank: sum(range(9999))\nworld.all_reduce(), world.wait()",
       "no-progress",
       "none",
       {"the job may be healthy: rank 0 waits while rank 1 is computing", "Remedy: none"},
       2},
  });
}

TEST_CASE("waits: a rank's exception or hang before its first CUDA call is recorded") {
  Job failed;
  failed.set("RANK", "0").set("WORLD_SIZE", "2");
  const Outcome outcome =
      failed.run(failed.python(std::string(kImport) + "width = 7\n{}['width']"));
  CHECK(outcome.ending == "exit 1");
  CHECK(count_of(outcome.err, "cuguard:") == 0);
  CHECK(failed.report().cause == "application-error");
  CHECK_CONTAINS(failed.report().text, "width = 7");

  Job hung;
  hung.set("CUGUARD_HANG_AFTER", "1s");
  const Ranks ranks = hung.start_ranks(hung.python(std::string(kImport) + R"py(
if os.environ["RANK"] == "1": os.mkfifo("index"), open("index")
exec(compile("time.sleep(100)", "/site-packages/torch/distributed/rendezvous.py", "exec"))
)py"),
                                       2);
  eventually([&] { return hung.dump_files().size() == 2 && hung.report().cause == "rank-absent"; });
  const Report report = hung.report();
  CHECK(report.rank == 1);
  CHECK_CONTAINS(report.text, "rendezvous");
  CHECK_CONTAINS(report.text, "/index");
}

TEST_CASE("waits: a program that only loads CUDA's libraries gets no dump and no thread") {
  const std::string alone = "assert len(os.listdir('/proc/self/task')) == 1\n";
  Job plain;
  plain.set("CUGUARD_HANG_AFTER", "1s").unset("_CUGUARD_RUN");
  CHECK_CONTAINS(plain.run(plain.python(kImport + alone + "{}['width']")).err, "KeyError");
  CHECK(plain.dump_files().empty());

  Job rank;
  rank.set("RANK", "0").set("WORLD_SIZE", "2");
  CHECK(rank.run(rank.python(kImport + std::string(R"(
import subprocess
if len(sys.argv) == 1: sys.exit(subprocess.run([sys.executable, __file__, "helper"]).returncode)
)") + alone))
            .ending == "exit 0");
  CHECK(rank.dump_files().empty());
}

}  // namespace waits
