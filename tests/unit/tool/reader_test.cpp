// Cut, damaged, oversized and hostile dumps.
#include <sys/stat.h>
#include <unistd.h>

#include <cstring>
#include <random>

#include "outcome.h"
#include "reader/folder.h"
#include "reader/printable.h"

using cuguard::format::Header;
using cuguard::tool::DumpError;
using cuguard::tool::printable;

namespace {

/// It has a note of every kind, with `text` wherever a dump holds text.
DumpBuilder eventful(const std::string& text) {
  DumpBuilder process(4711, text);
  process.rank(0, 2)
      .fact("command", text)
      .fact("job_id", text)
      .fact("lacks.unwind", text)
      .at(text, 5, text)
      .module("/" + text, Library::Cufft, text)
      .join(1, 0, 2)
      .enqueue(1, "ncclSend", 8, 1)
      .note_wait(1, true)
      .finish(1)
      .enqueue(1, "ncclAllReduce")
      .neighbour(999, gib(1))
      .fill(mib(2))
      .rescue(cuguard::format::RescueOutcome::Rescued, gib(1))
      .call("cufftXtExec" + text)
      .fail("cufftXtMakePlanMany", 5, {.inner = "cuMemAlloc", .context_error = 700, .text = text})
      .kernel(text)
      .raise(text, text, cuguard::format::Language::Cpp)
      .crash(SIGABRT, text, 0, {gib(1) + 16});
  text.copy(process.devices[0].name.data(), process.devices[0].name.size());
  return process;
}

std::string with_header(std::string bytes, const std::function<void(Header&)>& change) {
  Header header{};
  std::memcpy(&header, bytes.data(), sizeof header);
  change(header);
  std::memcpy(bytes.data(), &header, sizeof header);
  return bytes;
}

}  // namespace

TEST_CASE("a dump cut at any offset gives what can be saved, or says why not") {
  const std::string whole = eventful("x").bytes();
  for (size_t size = 0; size < whole.size(); size += kRoundStep) {
    INFO("cut at " << size);
    if (size < offsetof(Header, sections)) {
      REQUIRE_THROWS_AS(every_output(whole.substr(0, size)), DumpError);
    } else {
      REQUIRE_THAT(every_output(whole.substr(0, size))[0], ContainsSubstring("it is cut after"));
    }
  }
}

TEST_CASE("a dump that lost its calls still has its verdict") {
  const std::string whole = eventful("x").bytes();
  CHECK_SAYS(every_output(whole.substr(0, whole.size() - 600))[0],
             "[device-fault: illegal-access]");
}

TEST_CASE("a dump with bytes changed at random gives a verdict") {
  const std::string whole = eventful("x").bytes();
  std::mt19937 random(1);
  for (unsigned round = 0; round < 1000; round += kRoundStep) {
    std::string bytes = whole;
    for (int change = 0; change < 24; ++change) {
      bytes[offsetof(Header, header_size) +
            random() % (bytes.size() - offsetof(Header, header_size))] =
          static_cast<char>(round % 2 == 0 ? random() : 0xFF);
    }
    REQUIRE_THAT(every_output(bytes)[0], ContainsSubstring("Remedy: "));
  }
}

TEST_CASE("a file that is no dump is refused with the reason") {
  const Folder folder;
  const std::string good = DumpBuilder().exit(0).bytes();
  const std::string huge = folder.write("huge.cuguard", good);
  REQUIRE(truncate(huge.c_str(), static_cast<off_t>(gib(3))) == 0);
  const std::string pipe = folder.path + "/pipe.cuguard";
  REQUIRE(mkfifo(pipe.c_str(), 0600) == 0);
  for (const auto& [path, reason] : std::map<std::string, std::string>{
           {folder.write("empty.cuguard", ""), "is empty"},
           {folder.write("text.cuguard", "some other file"), "is not a cuguard dump"},
           {folder.write("new.cuguard",
                         with_header(good, [](Header& header) { header.version = 99; })),
            "format version 99"},
           {huge, "larger than 2 GiB"},
           {pipe, "not a regular file"},
           {folder.path + "/absent", "does not exist"}}) {
    const CommandResult result = run_tool("report " + path);
    CHECK(result.status == 2);
    CHECK_SAYS(result.output, reason);
  }
  folder.write("good.cuguard", good);
  const CommandResult mixed = run_tool("report " + folder.path);
  CHECK(mixed.status == 0);
  CHECK_SAYS(mixed.output, "[healthy]");
  CHECK_SAYS(mixed.output, "text.cuguard is not a cuguard dump");
}

TEST_CASE("sections that claim more than the file holds are cut to it") {
  const std::string bytes = with_header(eventful("x").bytes(), [](Header& header) {
    header.section_count = UINT32_MAX;
    for (auto& section : header.sections) section.count = UINT64_MAX;
  });
  CHECK_SAYS(every_output(bytes)[0], "table of sections is damaged");
}

TEST_CASE("more dumps than the limit are refused before one is read") {
  const std::vector<std::string> paths(cuguard::tool::kMostDumps + 1, "absent.cuguard");
  CHECK_THROWS_WITH(cuguard::tool::read_dumps(paths), ContainsSubstring("more than 65536 dumps"));
}

TEST_CASE("of very many failures, the first and the last are kept in bounded memory") {
  DumpBuilder process;
  for (uint64_t count = 1; count <= 20'000; ++count) process.deny(count);
  const auto read =
      cuguard::tool::read_process({"", std::make_shared<const std::string>(process.bytes())});
  CHECK(footprint(read) < mib(1));
  CHECK(read.failures.front().note.requested_bytes == 1);
  CHECK(read.failures.back().note.requested_bytes == 20'000);
}

TEST_CASE("text from a dump cannot carry a terminal escape or markup into any output") {
  const std::vector<std::string> outputs =
      every_output(eventful("\x1b]0;x\a\xc2\x9b\xff\xe2\x80\xae</script><img src=x>").bytes());
  for (const std::string& output : outputs) {
    for (const char* part : {"\x1b]", "\a", "\xc2\x9b", "\xff", "\xe2\x80\xae"})
      CHECK(output.find(part) == std::string::npos);
  }
  CHECK_SAYS(outputs[0], "\\x1b]0;x");
  const std::string& page = outputs[3];
  CHECK(page.find("<img") == std::string::npos);
}

TEST_CASE("printable text keeps other alphabets, and shows what is not valid") {
  CHECK(printable("обучение/訓練.py") == "обучение/訓練.py");
  CHECK(printable("a\nb\xc0\xaf\xed\xa0\x80") == R"(a\x0ab\xc0\xaf\xed\xa0\x80)");
  CHECK(printable("abcdef", 3) == "abc...");
}

TEST_CASE("the sample of format version 1 keeps opening") {
  const CommandResult result =
      run_tool("report " CUGUARD_SOURCE_DIR "/tests/samples/version-1.cuguard");
  CHECK(result.status == 0);
  for (const char* part :
       {"[library-out-of-memory]", "cufftXtMakePlanMany", "CUFFT_INTERNAL_ERROR", ".py:"})
    CHECK_SAYS(result.output, part);
}
