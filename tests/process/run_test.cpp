#include "process/harness/harness.h"

namespace {

namespace fs = std::filesystem;

constexpr const char* kVerdict = "[library-out-of-memory]";
constexpr const char* kStarves = R"(
    os.chdir("/")
    live = gpu.fill_card()
    gpu.fft(512)
)";

Outcome run(const Job& job, Command options, const Command& command) {
  options.insert(options.begin(), "run");
  options.emplace_back("--");
  options.insert(options.end(), command.begin(), command.end());
  return job.tool(options);
}

std::vector<Path> saved_reports(const Path& folder) {
  std::vector<Path> reports;
  for (const auto& entry : fs::directory_iterator(folder)) {
    if (entry.path().extension() == ".txt") reports.push_back(entry);
  }
  return reports;
}

}  // namespace

TEST_CASE("run ends as its command did") {
  const Job job;
  CHECK(run(job, {}, {"true"}).ending == "exit 0");
  CHECK(run(job, {}, {"sh", "-c", "exit 42"}).ending == "exit 42");
  CHECK(run(job, {}, {"sh", "-c", "kill -TERM $$"}).ending == "SIGTERM");
  CHECK(run(job, {}, {"sh", "-c", "kill -KILL $$"}).ending == "SIGKILL");
  CHECK(job.tool({"run", "echo", "--reserve", "--", "-h"}).out == "--reserve -- -h\n");
}

TEST_CASE("run says why a command could not start") {
  const Job job;
  const Outcome missing = run(job, {}, {"no-such-program"});
  CHECK(missing.ending == "exit 127");
  CHECK(missing.err == "cuguard: cannot run no-such-program: No such file or directory\n");
  CHECK(run(job, {}, {job.folder}).ending == "exit 126");
  CHECK_CONTAINS(run(job, {}, {"A=1", "true"}).err, "set variables before");
  CHECK(job.tool({"run"}).ending == "exit 2");
}

TEST_CASE("run refuses a bad value before the job starts, and only warns of an unknown name") {
  Job job;
  const Outcome refused = run(job, {"--reserve", "512"}, {"echo", "started"});
  CHECK(refused.ending == "exit 2");
  CHECK(refused.out.empty());
  CHECK_CONTAINS(refused.err, "CUGUARD_RESERVE=512 has no unit: write 512M");

  job.set("CUGUARD_RESREVE", "1G").set("CUGUARD_RESERVE", "lots");
  const Outcome warned = run(job, {"--reserve", "1G"}, {"printenv", "CUGUARD_RESERVE"});
  CHECK(warned.out == "1G\n");
  CHECK_CONTAINS(warned.err, "did you mean CUGUARD_RESERVE?");
}

TEST_CASE("run keeps other preloads, and adds the shim once") {
  const Job job;
  const std::string tool = built("cuguard");
  const std::string others = variable("TEST_SANITIZER_RUNTIME", "libm.so.6");
  const Outcome outcome = job.run_without_shim(
      {"env", "LD_PRELOAD=" + others, tool, "run", tool, "run", "printenv", "LD_PRELOAD"});
  CHECK(outcome.out == others + ":" + fs::canonical(built("libcuguard.so")).string() + "\n");
}

TEST_CASE("run is silent about a healthy job, and warns when nothing was recorded") {
  Job job;
  CHECK_QUIET_SUCCESS(run(job, {}, job.python("gpu.fft(512)")));
  CHECK_CONTAINS(run(job, {}, {"true"}).err, "no process was recorded");
  CHECK_QUIET_SUCCESS(run(job.set("CUGUARD_ENABLE", "off"), {}, {"true"}));
}

TEST_CASE("run prints the report of a failed job and saves it beside the dumps") {
  Job job;
  const Outcome outcome =
      run(job.only_record(), {"--dir", "kept [1]/%h-%p/%q{RANK}"}, job.python(kStarves));
  CHECK(outcome.ending == "exit 1");
  CHECK(count_of(outcome.err, kVerdict) == 1);
  const std::vector<Path> reports = saved_reports(job.folder / "kept [1]");
  REQUIRE(reports.size() == 1);
  CHECK_CONTAINS(outcome.err, reports[0].string());
  CHECK_CONTAINS(read_file(reports[0]), job.line_of("gpu.fft"));
  CHECK(fs::status(reports[0]).permissions() == (fs::perms::owner_read | fs::perms::owner_write));
}

TEST_CASE("run reports on its own launch, not on older ones in the folder") {
  Job job;
  run(job.only_record(), {}, job.python(kStarves));
  const Outcome second = run(job, {}, job.python("gpu.fft(512); raise KeyError('batch')"));
  CHECK_CONTAINS(second.err, "[application-error]");
  CHECK_LACKS(second.err, kVerdict);
  CHECK(saved_reports(job.dump_folder).size() == 2);
}

TEST_CASE("run points to a failure that a wrapper script swallowed") {
  Job job;
  Command wrapped = job.only_record().python(kStarves);
  wrapped.insert(wrapped.begin(), {"sh", "-c", "\"$@\"; true", "sh"});
  const Outcome outcome = run(job, {}, wrapped);
  CHECK(outcome.ending == "exit 0");
  CHECK_CONTAINS(outcome.err, "one of its processes did not (library-out-of-memory)");
}

TEST_CASE("One run for each rank gives one report for the job") {
  Job job;
  Command command = job.only_record().python(kStarves);
  command.insert(command.begin(), {built("cuguard"), "run"});
  size_t reports = 0;
  for (const auto& rank : job.start_ranks(command, 4)) {
    const Outcome outcome = rank->wait();
    CHECK(outcome.ending == "exit 1");
    reports += count_of(outcome.err, "this report is saved");
  }
  CHECK(reports == 1);
  CHECK(saved_reports(job.dump_folder).size() == 1);
}

TEST_CASE("The tool finds its shim wherever the two are moved") {
  Job job;
  const Path prefix = job.folder / "my tools";
  fs::create_directories(prefix / "bin");
  fs::create_directories(prefix / "libexec/cuguard");
  fs::copy(built("cuguard"), prefix / "bin");
  fs::create_symlink(prefix / "bin/cuguard", job.folder / "link");
  const Outcome alone = job.run_without_shim({"./link", "path"});
  CHECK(alone.ending == "exit 2");
  CHECK_CONTAINS(alone.err, "libcuguard.so is in neither");

  fs::copy(built("libcuguard.so"), prefix / "libexec/cuguard");
  CHECK(job.run_without_shim({"./link", "path"}).out ==
        (prefix / "libexec/cuguard/libcuguard.so").string() + "\n");
  Command command = job.python("gpu.fft(512)");
  command.insert(command.begin(), {"./link", "run"});
  CHECK_QUIET_SUCCESS(job.run_without_shim(command));
  CHECK(job.dump_files().size() == 1);
}
