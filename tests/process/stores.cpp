// Hosts that share nothing but a store, which here is a folder behind rclone. tests/store has the
// same over S3, and all that takes minutes.
#include "process/harness/harness.h"

namespace {

constexpr const char* kNoRclone = "this machine has no rclone";

class Fleet : public Job {
 public:
  Fleet() { set("CUGUARD_RUN_ID", "job").set("CUGUARD_HANG_AFTER", "500ms").set("HOME", folder); }

  const Path store_folder = folder / "store";
  std::string store = "rclone:" + store_folder.string();

  /// Each rank joins a collective, and rank 1 then does `detour` before the next.
  Command with_detour(const std::string& detour) {
    return python(
        "world = gpu.Communicator(os.environ.get('NAME', 'w')); world.all_reduce(); world.wait()\n"
        "def load_batch(): time.sleep(60)\n"
        "if world.rank == 1: " +
        detour + "\nworld.all_reduce(); world.wait(55)\n");
  }

  std::unique_ptr<Child> start_on(const std::string& host, const Command& command,
                                  Command options = {}) {
    set("CUGUARD_DIR", folder / host);
    options.insert(options.begin(), {built("cuguard"), "run", "--store", store, "--stop-status",
                                     "93", "--on-failure", "cat >>told"});
    options.emplace_back("--");
    options.insert(options.end(), command.begin(), command.end());
    return start_without_shim(options);
  }

  /// One `cuguard run` for each rank. The hosts' folders go when they have ended.
  std::vector<Outcome> run_ranks(int ranks, int on_a_host, const Command& command,
                                 const Command& options = {}) {
    std::vector<std::unique_ptr<Child>> runs;
    for (int rank = 0; rank < ranks; ++rank) {
      set("RANK", std::to_string(rank)).set("NCCL_HOSTID", std::to_string(rank));
      set("WORLD_SIZE", std::to_string(ranks));
      runs.push_back(start_on("hosts/" + std::to_string(rank / on_a_host), command, options));
    }
    std::vector<Outcome> outcomes;
    outcomes.reserve(runs.size());
    for (const auto& each : runs) outcomes.push_back(each->wait());
    std::filesystem::remove_all(folder / "hosts");
    return outcomes;
  }

  size_t hooks() const { return count_of(read_file(folder / "told"), R"("schema")"); }

  /// The script runs before each use of rclone.
  void before_rclone(const std::string& script) {
    create_directory(folder / "bin");
    write_file(folder / "bin/rclone",
               "#!/bin/sh\n" + script + "\nPATH=${PATH#*:} exec rclone \"$@\"\n");
    permissions(folder / "bin/rclone", std::filesystem::perms::owner_all);
    set("PATH", (folder / "bin").string() + ":" + variable("PATH"));
  }

  Path upload(const std::string& stage) const {
    std::error_code absent;
    for (const auto& each : std::filesystem::recursive_directory_iterator(store_folder, absent)) {
      if (each.path().string().ends_with("." + stage + ".tar.zst")) return each;
    }
    return {};
  }
};

const Command kEndsItsHangs = {"--end-hang-after", "500ms"};

}  // namespace

TEST_CASE("a bad store or a missing program is refused before the job starts") {
  Fleet fleet;
  const auto refusal = [&](const std::string& address) {
    const Outcome outcome = fleet.tool({"run", "--store", address, "/bin/echo", "started"});
    CHECK(outcome.ending == "exit 2");
    CHECK(outcome.out.empty());
    return outcome.err;
  };
  CHECK_CONTAINS(refusal("gs://bucket/runs"), "s3://BUCKET/PREFIX or rclone:PATH");
  CHECK_CONTAINS(refusal("s3://"), "no valid bucket");
  CHECK_CONTAINS(refusal("s3://my bucket/x"), "no valid bucket");
  CHECK_CONTAINS(refusal("s3://bucket/a/../b"), "empty part");
  CHECK_CONTAINS(refusal("rclone:"), "no path");
  CHECK_CONTAINS(refusal("rclone:--config=x"), "no path");
  CHECK_CONTAINS(refusal(""), "is empty");
  fleet.set("PATH", fleet.folder);
  CHECK_CONTAINS(refusal("s3://bucket/runs"), "needs the aws program");
  const std::string said = refusal("rclone::s3,secret_access_key=hunter2:bucket");
  CHECK_CONTAINS(said, "rclone::s3,...:bucket needs the rclone program");
  CHECK_CONTAINS(fleet.set("CUGUARD_STORE", "bucket").tool({"run", "/bin/true"}).err, "address");
  CHECK_LACKS(fleet.set("CUGUARD_STORE", "off").tool({"run", "/bin/true"}).err, "STORE");
}

TEST_CASE("hosts with a store have one verdict and one hook for a failure") {
  SKIP_UNLESS(is_on_path("rclone"), kNoRclone);
  Fleet fleet;
  for (const Outcome& host : fleet.run_ranks(2, 1, fleet.with_detour("gpu.Tensor(20 << 30)"))) {
    CHECK(host.ending == "exit 93");
    CHECK(count_of(host.err, "[application-out-of-memory") == 1);
    CHECK_CONTAINS(host.err, "saved in full in " + fleet.store + "/run-job/report.txt");
  }
  CHECK(fleet.hooks() == 1);
  CHECK_CONTAINS(read_file(fleet.folder / "told"), R"("confidence": "proven")");
  const Report report = fleet.report(fleet.store);
  CHECK(report.cause == "application-out-of-memory");
  CHECK(report.rank == 1);
  CHECK_CONTAINS(report.json, R"("dump": ")" + fleet.store + "/run-job/");
  CHECK_CONTAINS(fleet.tool({"calls", "--rank", "0", fleet.store}).out, "ncclAllReduce");
  CHECK_CONTAINS(fleet.tool({"trace", fleet.store}).out, "ncclAllReduce");
  CHECK_CONTAINS(fleet.tool({"metrics", fleet.store}).out, R"(cause="application-out-of-memory")");
  CHECK_CONTAINS(fleet.tool({"prune", fleet.store}).err, "deletes nothing in a store");
  CHECK_CONTAINS(fleet.tool({"report", fleet.store + "/none"}).err, "holds no dumps");
  CHECK_CONTAINS(fleet.tool({"report", "rclone:" + fleet.upload("failed").string()}).out,
                 "left no dump");
}

TEST_CASE("hosts of several ranks end a hang together, and a restart is not taken for it") {
  SKIP_UNLESS(is_on_path("rclone"), kNoRclone);
  Fleet fleet;
  const auto hung = fleet.run_ranks(4, 2, fleet.with_detour("load_batch()"), kEndsItsHangs);
  for (size_t rank = 0; rank < hung.size(); rank += 2) {
    CHECK(hung[rank].ending == "exit 124");
    CHECK(hung[rank + 1].ending == "exit 124");
    CHECK(count_of(hung[rank].err + hung[rank + 1].err, "hung, and was ended") == 1);
    CHECK_CONTAINS(hung[rank].err + hung[rank + 1].err, "load_batch");
  }
  CHECK(fleet.hooks() == 1);
  CHECK(fleet.report(fleet.store).cause == "rank-absent");

  fleet.set("NAME", "again");
  const Command works = fleet.with_detour("[gpu.matmul() or time.sleep(0.01) for _ in range(200)]");
  for (const Outcome& host : fleet.run_ranks(2, 1, works, kEndsItsHangs))
    CHECK(host.ending == "exit 0");
  CHECK(fleet.hooks() == 1);
}

TEST_CASE("of hosts that fail at once, one reports") {
  SKIP_UNLESS(is_on_path("rclone"), kNoRclone);
  Fleet fleet;
  const auto hosts = fleet.run_ranks(5, 1, fleet.python(R"(
      world = gpu.Communicator("w"); world.all_reduce(); world.wait()
      raise KeyError("label"))"));
  const auto closing = [](const Outcome& host) {
    return host.err.substr(host.err.find("cuguard: the command"));
  };
  for (const Outcome& host : hosts) CHECK(closing(host) == closing(hosts[0]));
  CHECK(fleet.hooks() == 1);
}

TEST_CASE("hosts that each run torchrun meet without a run id") {
  SKIP_UNLESS(is_on_path("rclone"), kNoRclone);
  Fleet fleet;
  fleet.unset("CUGUARD_RUN_ID");
  std::vector<std::unique_ptr<Child>> hosts;
  for (const std::string rank : {"0", "1"}) {
    Command command = fleet.with_detour("raise KeyError('label')");
    command.insert(command.begin(), {"env", "RANK=" + rank, "NCCL_HOSTID=" + rank, "WORLD_SIZE=2",
                                     "LOCAL_WORLD_SIZE=1", "MASTER_ADDR=n0", "MASTER_PORT=29500"});
    hosts.push_back(fleet.start_on("n" + rank, command));
  }
  for (const auto& host : hosts) CHECK_CONTAINS(host->wait().err, "rank 1 (");
  CHECK(fleet.hooks() == 1);
}

TEST_CASE("a restarted pod learns from the store that it failed alike before") {
  SKIP_UNLESS(is_on_path("rclone"), kNoRclone);
  Fleet fleet;
  const Command command =
      fleet.python("gpu.matmul()\nif not os.path.exists('mended'): ctypes.string_at(8)");
  const auto pod = [&](const char* name) { return fleet.start_on(name, command)->wait(); };
  CHECK(pod("first").ending == "SIGSEGV");
  const Outcome second = pod("second");
  CHECK(second.ending == "exit 93");
  CHECK_CONTAINS(second.err, "/run-job/report-2.txt");
  write_file(fleet.folder / "mended", "");
  CHECK_QUIET_SUCCESS(pod("third"));
  std::filesystem::remove(fleet.folder / "mended");
  CHECK(pod("fourth").ending == "SIGSEGV");
  CHECK(fleet.hooks() == 3);
}

TEST_CASE("a store that refuses changes neither the status nor the local report") {
  SKIP_UNLESS(is_on_path("rclone"), kNoRclone);
  Fleet fleet;
  fleet.store = "rclone:/dev/null/store";
  const Outcome failed = fleet.start_on("dumps", fleet.python("gpu.matmul(); sys.exit(7)"))->wait();
  CHECK(failed.ending == "exit 7");
  CHECK(count_of(failed.err, "going on without the store") == 1);
  CHECK_CONTAINS(failed.err, "saved in full in " + fleet.dump_folder.string());
  CHECK(fleet.hooks() == 1);
  CHECK(fleet.start_on("dumps", fleet.python("gpu.matmul()"))->wait().ending == "exit 0");
  CHECK(std::filesystem::is_empty(fleet.local_folder));
}

TEST_CASE("a hang is not ended on what one host sees without the store") {
  SKIP_UNLESS(is_on_path("rclone"), kNoRclone);
  Fleet fleet;
  fleet.before_rclone("test $RANK = 0 || exit 1");
  for (const Outcome& host :
       fleet.run_ranks(2, 1, fleet.with_detour("time.sleep(4)"), kEndsItsHangs))
    CHECK(host.ending == "exit 0");
}

TEST_CASE("a healthy job only uploads, at its start and its end") {
  SKIP_UNLESS(is_on_path("rclone"), kNoRclone);
  Fleet fleet;
  fleet.before_rclone("echo $1 >>requests");
  fleet.set("CUGUARD_HANG_AFTER", "2s");
  const Command trains = fleet.python(R"(
      world = gpu.Communicator("w")
      for _ in range(100): world.all_reduce(); world.wait(); time.sleep(0.05))");
  for (const Outcome& rank : fleet.run_ranks(4, 2, trains)) CHECK_QUIET_SUCCESS(rank);
  CHECK(read_file(fleet.folder / "requests") == "copyto\ncopyto\ncopyto\ncopyto\n");
  CHECK(fleet.report(fleet.store).cause == "healthy");
}

TEST_CASE("dumps are uploaded at SIGTERM, and their host is named once it stays silent") {
  SKIP_UNLESS(is_on_path("rclone"), kNoRclone);
  Fleet fleet;
  fleet.unset("CUGUARD_HANG_AFTER");
  const auto host = fleet.start_on("n0", fleet.python(R"(
      signal.signal(signal.SIGTERM, lambda *_: None)
      gpu.matmul(); print("ready", flush=True)
      while True: gpu.matmul(); time.sleep(0.01))"));
  host->await("ready");
  host->send(SIGTERM);
  REQUIRE(eventually([&] { return !fleet.upload("running").empty(); }, Seconds(8)));
  host->send(SIGKILL);
  host->wait();
  CHECK_CONTAINS(fleet.report(fleet.store).text, "No news has come from");
  const Path upload = fleet.upload("running");
  last_write_time(upload, last_write_time(upload) - std::chrono::minutes(10));
  const Report report = fleet.report(fleet.store);
  CHECK(report.cause == "killed");
  CHECK_CONTAINS(report.json, R"("confidence": "likely")");
}

TEST_CASE("a silent host does not take the blame for another's failure") {
  SKIP_UNLESS(is_on_path("rclone"), kNoRclone);
  Fleet fleet;
  fleet.set("WORLD_SIZE", "2").set("RANK", "0");
  const auto silent =
      fleet.start_on("n0", fleet.python("while True: gpu.matmul(); time.sleep(0.01)"));
  REQUIRE(eventually([&] { return !fleet.upload("running").empty(); }));
  silent->send(SIGKILL);
  silent->wait();
  const Path upload = fleet.upload("running");
  last_write_time(upload, last_write_time(upload) - std::chrono::minutes(10));
  CHECK_CONTAINS(fleet.report(fleet.store).text, "its host stopped answering");
  fleet.set("RANK", "1")
      .run(fleet.set("CUGUARD_DIR", fleet.dump_folder).python("gpu.matmul(); raise KeyError(1)"));
  const std::string text = fleet.tool({"report", fleet.store, fleet.dump_folder}).out;
  CHECK_THAT(text, StartsWith("rank 1 "));
  CHECK_CONTAINS(text, "may be out of date");
}

TEST_CASE("what a store fails to give, or holds too much of, is named") {
  SKIP_UNLESS(is_on_path("rclone"), kNoRclone);
  Fleet fleet;
  fleet.set("CUGUARD_DIR", fleet.store_folder / "copied")
      .run(fleet.python("gpu.matmul(); raise KeyError(1)"));
  write_file(fleet.store_folder / "copied/lost.failed.tar.zst", "any");
  fleet.before_rclone(
      R"(test $1 = copy && { PATH=${PATH#*:} rclone "$@"; rm "$3"/*/lost*; exit 1; })");
  const Report report = fleet.report(fleet.store);
  CHECK(report.cause == "application-error");
  CHECK_CONTAINS(report.text, "lost.failed.tar.zst could not be fetched");
  resize_file(fleet.store_folder / "copied/lost.failed.tar.zst", 9 * kGiB);
  CHECK_CONTAINS(fleet.tool({"report", fleet.store}).err, "more than 8 GiB");
  fleet.before_rclone("echo '[{\"Path\": 1}]'; exit");
  CHECK_CONTAINS(fleet.tool({"report", fleet.store}).err, "its listing cannot be read");
  fleet.before_rclone(R"(echo '[{"Path": "../a.cuguard", "Size": 1, "ModTime": ""}]'; exit)");
  CHECK_CONTAINS(fleet.tool({"report", fleet.store}).err, "holds no dumps");
  fleet.before_rclone("exec yes");
  CHECK_CONTAINS(fleet.tool({"report", fleet.store}).err, "more than 64 MiB");
}

TEST_CASE("the verdict and the node to exclude go into a pod's termination message") {
  SKIP_UNLESS(enter_mount_namespace(), kNoMounts);
  Job job;
  const Command command = job.set("NODE_NAME", "gpu-node-17").python(R"(
      open("/dev/termination-log", "w").write("the job's own word")
      gpu.matmul(); function("sim_next_kernel_faults")(214, None, None); gpu.launch("gemm")
      call("cudaDeviceSynchronize"))");
  Command pod = {"unshare",
                 "--mount",
                 "sh",
                 "-c",
                 R"(mkdir dev && touch dev/urandom && mount --bind /dev/urandom dev/urandom &&
                    mount --rbind dev /dev && "$@"; cat /dev/termination-log)",
                 "-",
                 built("cuguard"),
                 "run"};
  pod.insert(pod.end(), command.begin(), command.end());
  const Outcome outcome = job.run_without_shim(pod);
  CHECK_THAT(outcome.out, StartsWith("the job's own word\ncuguard: "));
  CHECK_CONTAINS(outcome.out, "\naction: exclude\n");
  CHECK_CONTAINS(outcome.out, R"("node":"gpu-node-17")");
  CHECK_CONTAINS(outcome.err, " on gpu-node-17");
}
