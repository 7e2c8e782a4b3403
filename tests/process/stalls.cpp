// A job that stands still learns who waits for whom, and one that only looks so stays healthy.
#include "cuguard/stalls.h"

#include <list>

#include "process/harness/harness.h"
#include "process/harness/training.h"

namespace {

constexpr const char* kParts = R"py(
import asyncio, multiprocessing, queue
def load_batch(): time.sleep(100)
def transfer(name, peer, comm=None, stream=None):
    call(name, None, c_size_t(8), 7, peer, comm or world.comm, stream or world.stream)
def synchronize(stream=None): call("cudaStreamSynchronize", stream or world.stream)
def installed(path, source):
    names = dict(globals())
    exec(compile(source, f"/lib/site-packages/{path}", "exec"), names)
    return names
def from_loader(work, method="fork"):
    context = multiprocessing.get_context(method)
    batches = context.Queue()
    context.Process(target=work, daemon=True).start()
    installed("torch/utils/data/dataloader.py", "def next_batch(q): q.get()")["next_batch"](batches)
def barrier():
    source = "def barrier(lock): lock.acquire(); lock.acquire()"
    installed("torch/distributed/distributed_c10d.py", source)["barrier"](threading.Lock())
if __name__ == "__main__": gpu.launch("step"), call("cudaDeviceSynchronize")
# On a busy machine ranks start seconds apart, which is a wait worth a message.
gpu.function("ncclCommInitRank"), open(f"started-{os.environ.get('RANK')}", "w").close()
while sum(name.startswith("started-") for name in os.listdir()) < int(os.environ.get("WORLD_SIZE", 1)): time.sleep(0.01)
)py";

struct Example {
  std::string source;
  std::vector<std::string> says;
  int size = 1;
  int rank = kNoRank;
};

/// Jobs that mostly sleep, so they run side by side.
struct Started {
  explicit Started(const Example& its) : example(its) {
    job.set("CUGUARD_HANG_AFTER", "1s").set("SIM_NCCL_AWAITS_GRAPHS", "1");
    const std::string start = std::string(kParts) + (example.size > 1 ? kTwentySteps : "");
    if (example.size > 1) {
      ranks = job.start_ranks(job.python(start + example.source), example.size);
    } else {
      ranks.push_back(job.start(job.python(start + example.source)));
    }
  }

  [[nodiscard]] bool was_surveyed() const {
    return job.dump_files().size() >= ranks.size() &&
           std::ranges::all_of(ranks, [this](const auto& rank) {
             try {
               const auto notes =
                   job.dump_of(rank->pid()).template notes<StandstillNote>(NoteKind::Standstill);
               return !notes.empty();
             } catch (const std::runtime_error&) {
               return false;
             }
           });
  }

  void check(const std::string& cause) const {
    INFO(example.source);
    const Report report = job.report();
    INFO(report.text);
    CHECK(report.cause == cause);
    CHECK(report.rank == example.rank);
    const std::string verdict = report.json.substr(0, report.json.find("\"consequences\""));
    for (const std::string& part : example.says) CHECK_CONTAINS(verdict, part);
  }

  Example example;
  Job job;
  Ranks ranks;
};

/// While they live, and after a time limit has ended them.
void check_hangs(const std::string& cause, const std::vector<Example>& examples) {
  std::list<Started> all(examples.begin(), examples.end());
  for (const Started& each : all) {
    eventually([&] { return each.was_surveyed() && each.job.report().cause == cause; });
    each.check(cause);
    for (const auto& rank : each.ranks) rank->send(SIGTERM);
    for (const auto& rank : each.ranks) rank->wait();
    each.check(cause);
  }
}

}  // namespace

TEST_CASE("a host-stall is followed into children, to files, to locks and through the exit") {
  check_hangs("host-stall", {{R"(
lock = threading.Lock()
def read_from_store():
    with lock: pass
lock.acquire()
from_loader(read_from_store)
)",
                              {"read_from_store", "across a fork", "proven"}},
                             {R"(
def decode(): open("shard.fifo").read()
if __name__ == "__main__":
    os.mkfifo("shard.fifo")
    from_loader(decode, "spawn")
)",
                              {"in decode", "/shard.fifo, on the mount /"}},
                             {"os.mkfifo('index')\nopen('index')", {"/index", "mount"}},
                             {R"(
first, second = threading.Lock(), threading.Lock()
def evict():
    with second: time.sleep(0.2), first.acquire()
with first: threading.Thread(target=evict, daemon=True).start(), time.sleep(0.1), second.acquire()
)",
                              {"a lock", "in evict"}},
                             {"def write_logs(): queue.Queue().get()\n"
                              "threading.Thread(target=write_logs).start()",
                              {"exits", "in write_logs"}},
                             {R"(
graph = c_void_p()
call("cudaStreamBeginCapture", world.stream, 0)
def capture_step(): world.all_reduce()
capture_step(), call("cudaStreamEndCapture", world.stream, byref(graph))
call("ncclCommFinalize", world.comm)
)",
                              {"ncclCommFinalize", "Graph 1 is still alive", "capture_step"},
                              2}});
}

TEST_CASE("a host-stall names the producer that died, and the pipe that nobody reads") {
  SKIP_UNLESS(!is_sanitized(),
              "a sanitizer leaves its marks on the stacks that a forked child reuses");
  const std::string child = R"(
context = multiprocessing.get_context("fork")
results = context.Queue()
def start(work): return (child := context.Process(target=work)).start() or child
)";
  check_hangs(
      "host-stall",
      {{R"(
def prefetch(): open("shard-7.tar")
threading.Thread(target=prefetch).start(), queue.Queue().get()
)",
        {"in prefetch", "FileNotFoundError", "shard-7.tar"}},
       {child + "start(lambda: os.kill(os.getpid(), 9)), results.get()", {"ended by SIGKILL"}},
       {child + "start(context.Queue().get), start(lambda: os._exit(3)), results.get()",
        {"exited 3"}},
       {child + "start(lambda: results.put(bytes(1 << 20))).join()", {"pipe that is full"}},
       {child + "def idle(_): queue.Queue().get()\ncontext.Pool(2).map(idle, [1])", {"in idle"}},
       {child + "context.Pool(2).map(os._exit, [3])", {"task that no worker has"}},
       {"import subprocess\nsubprocess.Popen('yes', stdout=subprocess.PIPE).wait()",
        {"(yes): writing to a pipe that is full", "communicate()"}}});
}

TEST_CASE("a job that spins or polls in a few lines makes no progress") {
  check_hangs(
      "no-progress",
      {{"def spin():\n    while True: sum(range(1000)), time.sleep(0.001)\nspin()",
        {"in spin", "likely"}},
       {"def await_marker():\n    while not os.path.exists('done'): "
        "time.sleep(0.2)\nawait_marker()",
        {"in await_marker", "polling"}},
       {"def decode():\n    while True: sum(range(100_000))\nfrom_loader(decode)", {"in decode"}},
       {"while rank: time.sleep(0.02)\nworld.all_reduce(), synchronize()", {"rank 0 wait"}, 2, 1}});
}

TEST_CASE(
    "ranks that wait for one that works or serves are healthy, and killed if they are ended") {
  const std::string rest = "\nworld.all_reduce(), synchronize()";
  const std::vector<Example> examples = {
      {"while rank: gpu.launch('evaluate'), time.sleep(0.05)" + rest,
       {"rank 1 is keeping its GPU at work", "rank 0 waits in"},
       2},
      {"while rank: open(os.devnull, 'wb').write(bytes(1 << 17)), time.sleep(0.05)" + rest,
       {"reading or writing"},
       2},
      {R"(
import socket
def serve(): socket.create_server(("127.0.0.1", 0)).accept()
if rank: threading.Thread(target=serve).start(), queue.Queue().get())" +
           rest,
       {"listening for a connection", "in serve"},
       2},
      {R"py(
import itertools
for number in itertools.count() if rank else ():
    exec(compile("time.sleep(0.1)", f"pass{number}.py", "exec")))py" +
           rest,
       {"code that it had not run"},
       2}};
  const std::list<Started> all(examples.begin(), examples.end());
  for (const Started& each : all) {
    eventually([&] {
      const std::string text = each.job.dump_files().empty() ? "" : each.job.report().text;
      return count_of(text, "rank 0 waits in") > 0 && count_of(text, each.example.says[0]) > 0;
    });
    each.check("healthy");
    for (const auto& rank : each.ranks) rank->send(SIGTERM);
    wait_for_all(each.ranks);
    CHECK(each.job.report().cause == "killed");
  }
}

TEST_CASE("a job that sleeps, serves, prompts or is debugged is healthy and silent") {
  const std::vector<Example> examples = {
      {"asyncio.run(asyncio.sleep(100))"},
      {"load_batch()"},
      {"threading.Event().wait()"},
      {"os.dup2(os.pipe()[0], 0)\ninput()"},
      {"os.dup2(os.pipe()[0], 0)\nbreakpoint()\npass"},
      {"threading.Thread(target=load_batch).start()"},
      {"threading.Thread(target=load_batch, daemon=True).start()\nqueue.SimpleQueue().get()"},
      {"import subprocess\nsubprocess.run(['sleep', '100'])"},
      // Something has died, but another thread or child may still bring work.
      {"for work in load_batch, sys.exit: threading.Thread(target=work, daemon=True).start()\n"
       "queue.Queue().get()"},
      {"threading.excepthook = id\n"
       "for work in load_batch, lambda: 1 / 0: threading.Thread(target=work, daemon=True).start()\n"
       "queue.Queue().get()"},
      {"context = multiprocessing.get_context('fork')\n"
       "for work in load_batch, lambda: os._exit(3): context.Process(target=work).start()\n"
       "context.Queue().get()"},
      {"import subprocess\nsubprocess.run('yes | sleep 100', shell=True)"},
      // A receive that is posted long before its time.
      {"if rank: transfer('ncclRecv', 0, stream=gpu.create('cudaStreamCreate'))\n"
       "while True: gpu.launch('step', world.stream), synchronize(), time.sleep(0.05)",
       {},
       2},
      // A non-blocking communicator that is never asked about.
      {"function('ncclCommSplit')(world.comm, 0, rank, byref(unused := c_void_p()),"
       " byref((c_int * 64)()))\nload_batch()",
       {},
       2}};
  const std::list<Started> all(examples.begin(), examples.end());
  REQUIRE(eventually([&] { return all.back().was_surveyed(); }));
  pause_for(Seconds(1.5));
  for (const Started& each : all) {
    each.check("healthy");
    for (const auto& rank : each.ranks) CHECK(count_of(rank->errors(), "cuguard") == 0);
  }
}

TEST_CASE("the absent rank is named through early receives, splits, regroupings and barriers") {
  check_hangs("rank-absent",
              {{R"(
if rank: transfer("ncclRecv", 0, gpu.Communicator("pipe").comm, gpu.create("cudaStreamCreate")), load_batch()
gpu.Communicator("pipe"), world.all_reduce(), synchronize()
)",
                {"load_batch", "never entered"},
                2,
                1},
               {R"(
if rank == 1: load_batch()
call("ncclCommSplit", world.comm, -1 if rank == 2 else 0, rank, byref(c_void_p()), None)
)",
                {"load_batch"},
                3,
                1},
               {R"(
if rank: function("ncclBcast")(None, c_size_t(8), 7, 99, world.comm, world.stream)
world.all_reduce(), world.wait()
try: rank and gpu.Tensor(1024 * GIB)
except gpu.OutOfMemoryError: load_batch()
world.all_reduce(), synchronize()
)",
                {"#22", "survived", "every rank"},
                2,
                1},
               {R"(
world.all_reduce(), world.wait()
def connect():
    call("cudaSetDevice", 0), call("cudaMallocHost", byref(c_void_p()), c_size_t(8))
    threading.Event().wait()
threading.Thread(target=connect, daemon=True).start()
load_batch() if rank == 0 else barrier()
)",
                {"barrier", "load_batch"},
                2,
                0},
               {"load_batch() if rank == 0 else barrier()", {"barrier", "load_batch"}, 3, 0}});
  check_hangs("rank-absent", {{R"(
call("ncclCommRevoke", world.comm, 0)
if rank == 0: load_batch()
call("ncclCommShrink", world.comm, (c_int * 1)(0), 1, byref(world.comm), None, 0)
world.all_reduce(), world.wait()
if rank == 2: load_batch()
world.all_reduce(), synchronize()
)",
                               {"ncclAllReduce #2"},
                               3,
                               2},
                              {R"(
pair = rank < 2 and gpu.Communicator("pair", rank, 2)
unique = byref(gpu.UniqueId(b"grown")) if rank != 1 else None
call("ncclCommGrow", pair.comm if pair else None, 3, unique, -1 if pair else 2, byref(world.comm), None)
world.all_reduce(), world.wait()
if rank == 2: load_batch()
world.all_reduce(), synchronize()
)",
                               {"ncclAllReduce #2"},
                               3,
                               2}});
}

TEST_CASE("an absent rank comes with what usually lies behind it, or with the error it caught") {
  const std::string gather = R"py(
source = "def gather(): world.all_reduce(), synchronize()\ndef state_dict(): gather()"
fsdp = installed("torch/distributed/fsdp/_runtime_utils.py", source)
)py";
  const std::string skip = R"(
def forward(fails):
    gpu.matmul()
    if fails: raise gpu.OutOfMemoryError("CUDA out of memory. Tried to allocate 2.00 GiB")
for step in range(2):
    try: forward(step == 0 and )";
  const std::string rest = R"()
    except gpu.OutOfMemoryError: continue
    world.all_reduce(), synchronize()
if rank == 0: world.all_reduce(), synchronize()
load_batch()
)";
  check_hangs("rank-absent",
              {{gather + "load_batch() if rank else fsdp['gather']()", {"FSDP issues it"}, 2, 1},
               {gather + "load_batch() if rank else fsdp['state_dict']()",
                {"every rank must call state_dict()"},
                2,
                1},
               {skip + "rank == 1" + rest, {"survived", "Tried to allocate", "in forward"}, 2, 1},
               // Both skipped that step, so it explains nothing.
               {skip + "True" + rest, {"timeout"}, 2, 1}});
}

TEST_CASE("a waiting rank's last survey stays in its dump until the next is whole") {
  const Started started({R"(rank and transfer("ncclRecv", 0), load_batch())", {}, 2});
  REQUIRE(eventually([&] { return started.was_surveyed(); }));
  // The first two surveys can come in a row. Between later ones the alarm of the wait rings.
  CHECK(eventually([&] {
    const Dump dump = started.job.dump_of(started.ranks[1]->pid());
    const auto is_late = [](const StandstillNote& note) { return note.incident >= 6; };
    return std::ranges::count_if(dump.notes<StandstillNote>(NoteKind::Standstill), is_late) == 2;
  }));
}
