// Deaths at seeded random moments under eight busy threads. DEATHS sets how many there are.
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <random>
#include <set>

#include "process/children/progress.h"
#include "process/harness/harness.h"

namespace {

enum class Death { Kill, SentFault, OwnFault };

std::shared_ptr<Progress> map_progress(const Path& path) {
  const int file = open(path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0600);
  REQUIRE(ftruncate(file, sizeof(Progress)) == 0);
  void* memory = mmap(nullptr, sizeof(Progress), PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
  close(file);
  return {static_cast<Progress*>(memory), [](Progress* mapped) { munmap(mapped, sizeof *mapped); }};
}

/// The window is taken to be the newest calls that fill a quarter of the section for hot calls.
size_t missing_calls(const Dump& dump, const Progress& progress) {
  const auto entries = dump.entries<Call>(SectionKind::HotCalls);
  const uint32_t last = progress.tickets;
  const auto window = std::min<uint32_t>(last, entries.size() / 4);
  std::vector<bool> recorded(window);
  for (const Call& call : entries) {
    if (call.state != CallState::Returned) continue;
    const uint64_t ticket = call.arguments[0];
    if (ticket <= last && last - ticket < window) recorded[last - ticket] = true;
  }
  size_t missing = 0;
  for (uint32_t age = 0; age < window; ++age) {
    const uint32_t ticket = last - age;
    missing += progress.finished[ticket % Progress::kKept] == ticket && !recorded[age] ? 1 : 0;
  }
  return missing;
}

void die_once(int seed) {
  std::mt19937 random(seed);
  const auto death = static_cast<Death>(random() % 4 % 3);
  const Seconds delay(std::uniform_real_distribution(0.0, 0.02)(random));
  INFO("seed " << seed);

  const Job job;
  const auto progress = map_progress(job.folder / "progress");
  const auto child = job.start(scenario({"busy", "progress"}));
  REQUIRE(eventually([&] { return progress->tickets > 0; }));
  pause_for(delay);
  if (death == Death::OwnFault) {
    progress->fault_now = true;
  } else {
    child->send(death == Death::Kill ? SIGKILL : SIGSEGV);
  }
  CHECK(child->wait(Seconds(11)).ending == (death == Death::Kill ? "SIGKILL" : "SIGSEGV"));
  CHECK(missing_calls(job.dump(), *progress) == 0);
  const Outcome report = job.tool({"report", job.dump_folder, "--json"});
  CHECK(report.ending == "exit 0");
  if (death != Death::SentFault) {
    CHECK_CONTAINS(report.out, death == Death::Kill ? "\"killed\"" : "\"native-crash\"");
  }
}

}  // namespace

TEST_CASE("after a death at a random moment the dump opens and lacks no finished call") {
  const int deaths = std::stoi(variable("DEATHS", "24"));
  for (int seed = 1; seed <= deaths; ++seed) die_once(seed);
}
