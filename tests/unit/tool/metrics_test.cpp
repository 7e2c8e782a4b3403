// `cuguard metrics`. tests/metrics has the checks by promtool.
#include "outcome.h"

namespace {

/// The value of the one series with this name and these labels.
double sample_in(const std::string& text, const std::string& series) {
  const size_t place = text.find("\ncuguard_" + series + " ");
  REQUIRE(place != std::string::npos);
  CHECK(place == text.rfind("\ncuguard_" + series + " "));
  return std::stod(text.substr(place + series.size() + 10));
}

}  // namespace

TEST_CASE("metrics gives the newest run's verdict, and each rank's figures") {
  const Folder folder;
  folder.write("earlier.cuguard", DumpBuilder(1).starts_later(-9000).crash(SIGSEGV).bytes());
  Job job = ranks_at_work(2);
  job[1].fill(mib(2)).fail("cufftXtMakePlanMany", 5).exit(1);
  job[1].devices[0].refusals = job[1].header.failures = 1;
  job[1].loans = {{.loans = 3, .owed_bytes = mib(5)}};
  job[0].enqueue(1, "ncclAllReduce").pause(7).sigterm("torchrun");
  folder.write("0.cuguard", job[0].bytes());
  folder.write("1.cuguard", job[1].bytes());
  const std::string text = run_tool("metrics " + folder.path).output;
  CHECK_SAYS(text, R"(cuguard_verdict{cause="library-out-of-memory",detail="",confidence="proven",)"
                   R"(action="retry-with",rank="1"} 1)");
  const std::string first = R"({rank="0",host="node07"})";
  const std::string card = R"({rank="1",host="node07",gpu="0"})";
  CHECK(sample_in(text, "gpu_free_bytes" + card) == mib(2));
  CHECK(sample_in(text, "reserve_bytes" + card) == mib(256));
  CHECK(sample_in(text, "refusals_total" + card) == 1);
  CHECK(sample_in(text, "loans_total" + card) == 3);
  CHECK(sample_in(text, R"(failures_total{rank="1",host="node07"})") == 1);
  CHECK(sample_in(text, "rank_up" + first) == 0);
  CHECK(sample_in(text, "last_collective" + first) == 21);
  CHECK(sample_in(text, "unfinished_operations" + first) == 1);
  CHECK(sample_in(text, "since_progress_seconds" + first) == Approx(7).margin(0.1));
}

TEST_CASE("metrics has one series for a rank and its helpers, and its labels stay text") {
  const Folder folder;
  DumpBuilder parent(1, "a\"b\\c\x1b" + std::string(999, 'x'));
  DumpBuilder child(2, parent.host);
  parent.devices[0].refusals = child.devices[0].refusals = 1;
  folder.write("0.cuguard", parent.pause(9).exit(0).bytes());
  folder.write("1.cuguard", child.child_of(parent).exit(0).bytes());
  const std::string host = R"(a\"b\\c\\x1b)" + std::string(119, 'x') + "...";
  CHECK(sample_in(run_tool("metrics " + folder.path).output,
                  R"(refusals_total{rank="0",host=")" + host + R"(",gpu="0"})") == 2);
}

TEST_CASE("metrics --every waits for a job and replaces its file, and a bad value is refused") {
  const Folder folder;
  folder.write("job", DumpBuilder().exit(0).bytes());
  const CommandResult result = shell(
      "cd " + folder.path + "; umask 022; '" + build_folder() +
      "/cuguard' metrics -o m.prom "
      "--every 20ms dumps & await() { timeout 20 sh -c \"until grep -qs '$1' m.prom; do sleep "
      "0.02; done\"; }; await 'run_up 0' && ln m.prom old && mkdir dumps && mv job "
      "dumps/a.cuguard && await healthy && ! grep healthy old && stat -c %a m.prom; kill $!");
  CHECK_THAT(result.output, StartsWith("644\n"));
  for (const auto& [options, reason] : std::map<std::string, std::string>{
           {"--every soon", "is not a duration"},
           {"--every 0", "is no time at all"},
           {"--every 1s --output /absent/m.prom", "cannot write /absent/m.prom"}}) {
    const CommandResult refused = run_tool("metrics " + options + " " + folder.path);
    CHECK(refused.status == 2);
    CHECK_SAYS(refused.output, reason);
  }
}
