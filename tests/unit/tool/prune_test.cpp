// What `cuguard prune` takes, in which order, and what it never touches.
#include "outcome.h"
#include "reader/folder.h"

namespace {

std::string left_by_prune(const Folder& folder, const std::string& options) {
  CHECK(run_tool("prune " + options + " " + folder.path).status == 0);
  return shell("cd " + folder.path + " && find * .[a-z]* 2>/dev/null | LC_ALL=C sort | xargs")
      .output;
}

DumpBuilder raising_run(uint32_t number, uint32_t line) {
  return DumpBuilder(number)
      .starts_later(1000.0 * number)
      .at("/src/train.py", line, "main")
      .raise("ValueError", "bad label")
      .exit(1);
}

}  // namespace

TEST_CASE("prune takes healthy runs, then interrupted ones, then repeats, and real failures last") {
  const Folder folder;
  folder.write("1-rare.cuguard", raising_run(1, 10).bytes());
  folder.write("2-repeat.cuguard", raising_run(2, 20).bytes());
  folder.write("3-repeat.cuguard", raising_run(3, 20).bytes());
  folder.write("4-ended.cuguard", DumpBuilder(4).starts_later(4000).sigterm("slurmstepd").bytes());
  folder.write("5-healthy.cuguard", DumpBuilder(5).starts_later(5000).exit(0).bytes());
  CHECK_OMITS(left_by_prune(folder, "--keep 4"), "5-");
  CHECK_OMITS(left_by_prune(folder, "--keep 3"), "4-");
  CHECK(left_by_prune(folder, "--keep 2") == "1-rare.cuguard 3-repeat.cuguard\n");
  CHECK(left_by_prune(folder, "--keep 1") == "3-repeat.cuguard\n");
}

TEST_CASE("prune takes a run's reports and emptied folders along, and nobody else's files") {
  const Folder folder;
  folder.write("1/node/a.cuguard", raising_run(1, 10).fact("env.CUGUARD_RUN_ID", "one/x").bytes());
  folder.write("2/b.cuguard", raising_run(2, 20).fact("env.CUGUARD_RUN_ID", "two").bytes());
  for (const char* name : {"1/node/a.cuguard.part", "1/report-one_x.txt", "1/report-one_x.json",
                           "1/.report-one_x.hook", "1/history.jsonl", "2/report-two-2.html",
                           "report-final.txt", "report-20260309-133610-9f3c21.txt"})
    folder.write(name, "text");
  folder.write("1/node/.told-0123456789abcdef", "");
  std::filesystem::create_directory(folder.path + "/mine");

  const std::string all = left_by_prune(folder, "--keep 2");
  CHECK(left_by_prune(folder, "--keep 0 --dry-run") == all);
  CHECK(left_by_prune(folder, "--keep 1") ==
        "2 2/b.cuguard 2/report-two-2.html mine report-20260309-133610-9f3c21.txt "
        "report-final.txt\n");
  CHECK(left_by_prune(folder, "--keep 0") == "mine report-final.txt\n");
}

TEST_CASE("prune keeps a job that may only be suspended on another host") {
  const Folder folder;
  const auto write = [&](const std::string& name, const DumpBuilder& process) {
    // An old file's heartbeat is not waited for.
    last_write_time(std::filesystem::path(folder.write(name, process.bytes())),
                    std::filesystem::file_time_type::clock::now() - std::chrono::days(40));
  };
  Job job = ranks_at_work(2);
  write("0.cuguard", job[0]);
  SECTION("when all its ranks fell silent") {
    write("1.cuguard", job[1]);
    CHECK_SAYS(run_tool("prune --older-than 1d " + folder.path).output, "--assume-dead");
    CHECK(left_by_prune(folder, "--keep 0") == "0.cuguard 1.cuguard\n");
    CHECK(left_by_prune(folder, "--keep 0 --assume-dead") == "\n");
  }
  SECTION("but not when another rank died of the silence") {
    write("1.cuguard", job[1].pause(600).raise("RuntimeError", "timed out").exit(1));
    CHECK(left_by_prune(folder, "--keep 0") == "\n");
  }
}

TEST_CASE("prune does not enter a linked folder") {
  const Folder folder;
  const Folder elsewhere;
  elsewhere.write("a.cuguard", DumpBuilder().exit(0).bytes());
  std::filesystem::create_directory_symlink(elsewhere.path, folder.path + "/link");
  CHECK(left_by_prune(folder, "--keep 0") == "link\n");
  CHECK(elsewhere.holds("a.cuguard"));
}

TEST_CASE("outlines are read past the limit on dumps") {
  std::vector<std::string> paths;
  for (size_t index = 0; index <= cuguard::tool::kMostDumps; index += kRoundStep)
    paths.push_back("/absent/" + std::to_string(index));
  CHECK(cuguard::tool::read_outlines(paths, {}, {}).problems.size() == paths.size());
}
