// The commands that read dumps, run as a user runs them.
#include <unistd.h>

#include <chrono>
#include <nlohmann/json.hpp>
#include <thread>

#include "outcome.h"

namespace {

double age_of_builders() {
  const auto now =
      std::chrono::duration<double>(std::chrono::system_clock::now().time_since_epoch());
  return now.count() - static_cast<double>(DumpBuilder().header.start_unix_ns) / 1e9;
}

std::string first_line(const std::string& path) {
  std::string line;
  std::getline(std::ifstream(path), line);
  return line;
}

/// A dump of the process that runs this test.
DumpBuilder living_here() {
  const std::string ticks =
      shell("cut -d ' ' -f 22 /proc/" + std::to_string(getpid()) + "/stat").output;
  return DumpBuilder(static_cast<uint32_t>(getpid()))
      .fact("boot_id", first_line("/proc/sys/kernel/random/boot_id"))
      .fact("pid_namespace", std::filesystem::read_symlink("/proc/self/ns/pid"))
      .fact("start_ticks", ticks);
}

void write_starved_job(const Folder& folder) {
  Job job = ranks_at_work(2);
  job[1]
      .fill(mib(2))
      .call("cufftXtExec")
      .at("/src/stft.py", 104, "forward")
      .fail("cufftXtMakePlanMany", 5)
      .exit(1);
  job[0].enqueue(1, "ncclAllReduce").pause(1).sigterm("torchrun");
  folder.write("node07/rank0.cuguard", job[0].bytes());
  folder.write("node07/rank1.cuguard", job[1].bytes());
}

}  // namespace

TEST_CASE("report --json has the promised fields, and a ledger that adds up") {
  const Folder folder;
  write_starved_job(folder);
  folder.write("report-abc.txt", "an earlier report");
  const auto json =
      nlohmann::json::parse(run_tool("report --json", "CUGUARD_DIR=" + folder.path + "/%h").output);
  CHECK(json["schema"] == 1);
  CHECK(json["verdict"]["cause"] == "library-out-of-memory");
  CHECK(json["verdict"]["rank"] == 1);
  for (const char* field : {"summary", "evidence", "remedy"})
    CHECK(!json["verdict"].at(field).empty());
  CHECK(json["findings"].is_array());
  CHECK(json["gaps"].empty());
  CHECK(json["processes"][1]["pid"] == 101);
  CHECK(json["processes"][1]["host"] == "node07");
  CHECK(json["processes"][1]["settings"]["reserve_bytes"] == mib(256));
  uint64_t sum = 0;
  for (const auto& share : json["ledgers"][0]["shares"]) sum += share["bytes"].get<uint64_t>();
  CHECK(sum == gib(16));
}

TEST_CASE("colour appears only on a terminal, and not with NO_COLOR") {
  SKIP_UNLESS(shell("script -qc true /dev/null").status == 0,
              "script(1) cannot make a terminal here");
  const Folder folder;
  write_starved_job(folder);
  const std::string on_terminal =
      "script -qc '" + build_folder() + "/cuguard report " + folder.path + "' /dev/null";
  CHECK_OMITS(run_tool("report " + folder.path).output, "\x1b");
  CHECK_SAYS(shell("TERM=xterm NO_COLOR= " + on_terminal).output, "\x1b[1;31m");
  CHECK_OMITS(shell("TERM=xterm NO_COLOR=1 " + on_terminal).output, "\x1b");
}

TEST_CASE("calls filters by rank, function and failure") {
  const Folder folder;
  write_starved_job(folder);
  const std::string failed = run_tool("calls --failed " + folder.path).output;
  for (const char* part : {"CUFFT_INTERNAL_ERROR", "2 MiB", "/src/stft.py:104 in forward"})
    CHECK_SAYS(failed, part);
  CHECK_OMITS(failed, "cufftXtExec");
  const std::string fft = run_tool("calls --function CUFFT " + folder.path).output;
  CHECK_SAYS(fft, "cufftXtExec");
  CHECK_OMITS(fft, "nccl");
  CHECK_OMITS(run_tool("calls --rank 0 " + folder.path).output, "cufft");
  CHECK_SAYS(run_tool("calls --rank 7 " + folder.path).output, "this run has ranks 0-1");
  CHECK(run_tool("calls --rank 1- " + folder.path).status == 2);
}

TEST_CASE("trace writes the calls and the memory curve as trace events") {
  const Folder folder;
  write_starved_job(folder);
  REQUIRE(run_tool("trace --rank 1 -o " + folder.path + "/trace.json " + folder.path).status == 0);
  const auto json = nlohmann::json::parse(std::ifstream(folder.path + "/trace.json"));
  std::map<std::string, nlohmann::json> by_name;
  for (const auto& event : json["traceEvents"]) by_name[event["name"]] = event;
  CHECK(by_name["cufftXtMakePlanMany"]["args"]["result"] == "CUFFT_INTERNAL_ERROR");
  CHECK(by_name["cuda:0 MiB"]["args"]["free"] == 2);
}

TEST_CASE("an output that cannot be written, or would replace a dump, is an error") {
  const Folder folder;
  write_starved_job(folder);
  CHECK(run_tool("report --html " + folder.path + "/absent/page.html " + folder.path).status == 2);
  const std::string dump = folder.path + "/node07/rank1.cuguard";
  CHECK(run_tool("report --html " + dump + " " + folder.path).status == 2);
  CHECK(run_tool("report " + dump).status == 0);
}

TEST_CASE("watch shows a living process's memory, call and collective") {
  const Folder folder;
  folder.write("a.cuguard", living_here()
                                .rank(3, 4)
                                .join(1, 3, 4)
                                .enqueue(1, "ncclAllReduce")
                                .fill(gib(2))
                                .enter("cufftXtExec")
                                .pause(9)
                                .bytes());
  const std::string table = run_tool("watch " + folder.path).output;
  for (const char* part : {"running", "2 GiB", "ncclAllReduce #1, unfinished for 9 s",
                           "in cufftXtExec", "No dump from ranks 0-2"})
    CHECK_SAYS(table, part);
}

TEST_CASE("a job that has stood for less than the hang limit is not said to be at work") {
  const Folder folder;
  const auto report_after = [&](double pause) {
    const auto dump = living_here().launch("step").drain().pause(pause).still_running().bytes();
    return run_tool("report " + folder.write("a.cuguard", dump)).output;
  };
  CHECK_SAYS(report_after(1), "and at work");
  CHECK_SAYS(report_after(40), "paused too briefly to be judged");
  CHECK_SAYS(report_after(40), "Report again when that has lasted 2 min");
}

TEST_CASE("a process whose pid was taken by another is not running") {
  const Folder folder;
  CHECK_SAYS(run_tool("report " + folder.write("a.cuguard", living_here().bytes())).output,
             "[healthy]");
  CHECK_SAYS(run_tool("report " +
                      folder.write("a.cuguard", living_here().fact("start_ticks", "1").bytes()))
                 .output,
             "[killed]");
}

TEST_CASE("on another host, a heartbeat that moves means life, whatever its clock says") {
  const Folder folder;
  DumpBuilder behind = DumpBuilder(1).starts_later(age_of_builders() - 300);
  folder.write("living.cuguard", behind.bytes());
  folder.write("killed.cuguard", DumpBuilder(2).starts_later(age_of_builders() + 300).bytes());
  const std::jthread beating([&](const std::stop_token& stop) {
    for (; !stop.stop_requested(); std::this_thread::sleep_for(std::chrono::milliseconds(100))) {
      std::filesystem::rename(folder.write("next", behind.pause(0.1).bytes()),
                              folder.path + "/living.cuguard");
    }
  });
  const auto json = nlohmann::json::parse(run_tool("report --json " + folder.path).output);
  CHECK(json["runs"][0]["cause"] == "healthy");
  CHECK(json["runs"][1]["cause"] == "killed");
}

TEST_CASE("prune removes healthy runs first, and never a running job or another file") {
  const Folder folder;
  const Folder elsewhere;
  folder.write("failed.cuguard", DumpBuilder(1).exit(1).bytes());
  folder.write("older.cuguard", DumpBuilder(2).starts_later(100).exit(0).bytes());
  folder.write("recent.cuguard",
               DumpBuilder(3).starts_later(age_of_builders() - 60).exit(0).bytes());
  folder.write("running.cuguard", living_here().bytes());
  folder.write("notes.cuguard", "not a dump");
  const auto left = [&] { return shell("cd " + folder.path + " && echo *").output; };

  const std::string all = left();
  CHECK_SAYS(run_tool("prune --keep 0 --dry-run " + folder.path).output, "Would remove 3 runs");
  CHECK(run_tool("prune --older-than 7 " + folder.path).status == 2);
  CHECK(run_tool("prune --keep -1 " + folder.path).status == 2);
  CHECK(left() == all);
  run_tool("prune --keep 2 " + folder.path);
  CHECK(left() == "failed.cuguard notes.cuguard recent.cuguard running.cuguard\n");
  run_tool("prune --older-than 1d " + folder.path);
  CHECK(left() == "notes.cuguard recent.cuguard running.cuguard\n");
  std::filesystem::create_symlink(elsewhere.write("b.cuguard", DumpBuilder(4).exit(0).bytes()),
                                  folder.path + "/link.cuguard");
  run_tool("prune --keep 0 " + folder.path);
  CHECK(left() == "link.cuguard notes.cuguard running.cuguard\n");
  CHECK(elsewhere.holds("b.cuguard"));
}

TEST_CASE("each command's help has an example") {
  for (const std::string command :
       {"run", "report", "calls", "watch", "trace", "prune", "doctor", "path"}) {
    const CommandResult result = run_tool(command + " --help");
    CHECK(result.status == 0);
    CHECK_SAYS(result.output.substr(result.output.find("Example:")), "cuguard " + command);
  }
  CHECK(run_tool("explain").status == 2);
}

TEST_CASE("the help of run gives each setting's default") {
  // A newer CLI11 wraps its lines.
  const std::string help = run_tool("run --help | tr -s ' \\n' ' '").output;
  CHECK_SAYS(help, "By default CUGUARD_HANG_AFTER, or else 120s");
  CHECK_SAYS(help, "proven or not. Off by default");
}
