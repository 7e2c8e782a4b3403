// Dumps as people send them: in archives, compressed, and behind links.
#include <random>

#include "outcome.h"

namespace {

constexpr const char* kPackedCause = "[library-out-of-memory]";

/// Leaves dumps/ with two ranks, of which the second starves.
void write_packable_job(const Folder& folder) {
  Job job = ranks_at_work(2);
  job[1].fill(mib(2)).at("/src/stft.py", 104, "forward").fail("cufftXtMakePlanMany", 5).exit(1);
  job[0].enqueue(1, "ncclAllReduce").pause(1).sigterm("torchrun");
  folder.write("dumps/rank0.cuguard", job[0].bytes());
  folder.write("dumps/rank1.cuguard", job[1].bytes());
  folder.write("dumps/train.log", "step 20");
}

/// Runs a line of shell in the folder, and then the tool.
CommandResult tool_after(const Folder& folder, const std::string& line,
                         const std::string& arguments) {
  REQUIRE(shell("cd " + folder.path + " && " + line).status == 0);
  return run_tool(arguments, "cd " + folder.path + " &&");
}

/// A tar header, which may promise any size.
std::string tar_header(const std::string& name, uint64_t size) {
  std::string header(512, '\0');
  header.replace(0, name.size(), name);
  std::snprintf(&header[100], 8, "%07o", 0600);
  std::snprintf(&header[124], 12, "%011lo", size);
  header.replace(148, 9, "        0");
  header.replace(257, 8,
                 std::string("ustar\0"
                             "00",
                             8));
  unsigned sum = 0;
  for (const unsigned char byte : header) sum += byte;
  std::snprintf(&header[148], 8, "%06o", sum);
  return header;
}

std::string tar_member(const std::string& name, const std::string& bytes) {
  return tar_header(name, bytes.size()) + bytes + std::string(-bytes.size() % 512, '\0');
}

}  // namespace

TEST_CASE("packed and linked dumps give the report that the folder gives") {
  const std::string packing = GENERATE(
      "tar cf sent dumps", "tar czf sent dumps", "tar --format=pax --sparse -czf sent dumps",
      "gzip dumps/* && mv dumps sent", "gzip dumps/* && tar cf sent dumps",
      "echo x > dumps/._rank0.cuguard && tar czf sent dumps", "ln -s dumps sent",
      "mkdir sent && ln -s ../dumps sent/a && ln -s ../dumps sent/b && ln -s . sent/circle");
  CAPTURE(packing);
  const Folder folder;
  write_packable_job(folder);
  const std::string plain = run_tool("report " + folder.path + "/dumps").output;
  CHECK_SAYS(plain, kPackedCause);
  CHECK(tool_after(folder, packing, "report sent").output == plain);
}

TEST_CASE("every command that reads dumps reads an archive, and prune leaves it") {
  const Folder folder;
  write_packable_job(folder);
  CHECK_SAYS(
      tool_after(folder, "gzip -k dumps/rank1.cuguard", "report dumps/rank1.cuguard.gz").output,
      kPackedCause);
  CHECK_SAYS(tool_after(folder, "tar czf a.tgz dumps", "calls a.tgz").output, "stft.py:104");
  for (const std::string command : {"trace", "watch"})
    CHECK_SAYS(run_tool(command + " " + folder.path + "/a.tgz").output, "cufftXtMakePlanMany");
  CHECK_SAYS(run_tool("prune --keep 0 " + folder.path + "/a.tgz").output, "is an archive");
  CHECK(folder.holds("a.tgz"));
}

TEST_CASE("nothing is written by the names in an archive, and they stay text") {
  const Folder folder;
  const std::string dump = DumpBuilder().exit(0).bytes();
  folder.write("in/tmp/.keep", "");
  folder.write("in/a.tar", tar_member("../up.cuguard", dump) +
                               tar_member(folder.path + "/absolute.cuguard", dump) +
                               tar_member("\x1b[2J.cuguard", "no dump"));
  const std::string before = shell("find " + folder.path).output;
  const CommandResult result = run_tool("report a.tar", "cd " + folder.path + "/in && TMPDIR=tmp");
  CHECK_SAYS(result.output, "[healthy]");
  CHECK_SAYS(result.output, "a.tar/\\x1b[2J.cuguard is not a cuguard dump");
  CHECK(shell("find " + folder.path).output == before);
  CHECK_SAYS(run_tool("report " + folder.path + "/in/a.tar", "TMPDIR=/absent").output,
             "cannot unpack into /absent");
}

TEST_CASE("an archive past a limit, or without dumps, is refused at once and with the cause") {
  const Folder folder;
  const std::string dump = DumpBuilder().exit(0).bytes();
  folder.write("dump", dump);
  folder.write("huge", tar_header("a.cuguard", gib(3)));
  folder.write("padded", tar_header("a.cuguard", gib(1)) + dump + std::string(mib(1), '\0'));
  folder.write("other", tar_header("weights.pt", gib(3)));
  for (const auto& [packing, reason] : std::map<std::string, std::string>{
           {"gzip < huge > sent", "larger than 2 GiB"},
           {"gzip < padded > sent", "more than 64 MiB"},
           {"gzip < other > sent", "more than 2 GiB that is no dump"},
           {"head -c 1M /dev/zero | gzip > z && (gzip < dump; for i in $(seq 70); do cat z; done) "
            "> "
            "sent",
            "more than 64 MiB"},
           {"tar czf sent dump", "holds no dumps"},
           {"ln -s dump a.cuguard && tar czf sent a.cuguard", "pack with tar -h"},
           {"echo some text | gzip > sent", "is not a cuguard dump"}}) {
    const CommandResult result = tool_after(folder, packing, "report sent");
    CHECK(result.status == 2);
    CHECK_SAYS(result.output, reason);
  }
}

TEST_CASE("a cut archive gives what came before the cut, and no proven verdict of health") {
  const Folder folder;
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed)
  std::string noise(mib(1), '\0');
  for (char& byte : noise) byte = static_cast<char>(random());
  folder.write("a.tar", tar_member("a.cuguard", DumpBuilder(1).exit(0).bytes()) +
                            tar_member("noise", noise) +
                            tar_member("b.cuguard", DumpBuilder(2).exit(1).bytes()));
  for (const std::string pack : {"cat", "gzip"}) {
    const CommandResult result =
        tool_after(folder, pack + " < a.tar | head -c 600000 > cut", "report cut");
    CHECK(result.status == 0);
    CHECK_SAYS(result.output, "cut is cut or damaged");
    CHECK_SAYS(result.output, "not proven");
  }
}
