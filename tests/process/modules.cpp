// Jobs that load more modules than the shim's table holds.
#include <algorithm>
#include <set>

#include "cuguard/limits.h"
#include "process/harness/harness.h"

namespace {

// `through` runs a cuFFT plan, or `work`, from inside a copy of a small library, under a new name.
const std::string kRelays = R"(
import _ctypes, shutil
plan, run = gpu.fft_plan(512, 1), function("cufftXtExec")
Next = ctypes.CFUNCTYPE(None)
def load(name, source="relay256.so"):
    path = os.path.abspath(name + ".so")
    if not os.path.exists(path): shutil.copy(os.environ["CHILDREN"] + "/../stacks/" + source, path)
    return ctypes.CDLL(path)
def through(library, work=lambda: run(plan, None, None, 1)):
    library.relay(Next(work))
def once_through(name, *source):
    library = load(name, *source)
    through(library)
    _ctypes.dlclose(library._handle)
def nanoseconds(library):
    def loop():
        for _ in range(300):
            start = time.thread_time_ns()
            run(plan, None, None, 1)
            times.append(time.thread_time_ns() - start)
    times = []
    through(library, loop)
    return sorted(times)[150]
)";

std::vector<Noted<ModuleNote>> notes_for(const Dump& dump, const std::string& part) {
  auto notes = dump.notes<ModuleNote>(NoteKind::Module);
  std::erase_if(notes, [&](const auto& note) { return count_of(note.texts.at(0), part) == 0; });
  return notes;
}

bool was_full(const Dump& dump, Limit limit) {
  const auto marks = dump.entries<LimitMark>(SectionKind::Limits);
  const auto index = static_cast<size_t>(limit);
  return index < marks.size() && marks[index].count > 0;
}

bool last_call_ran_through(const Dump& dump, const std::string& name) {
  return std::ranges::count(dump.native_modules(dump.last_call("cufftXtExec").native_stack), name) >
         0;
}

}  // namespace

TEST_CASE("a module that is loaded again and again keeps its entry, and its stacks stay quick") {
  Job job;
  const Outcome outcome = job.run(job.python(kRelays + R"(
print("before", nanoseconds(load("first")))
for _ in range(2200): once_through("again")
print("after", nanoseconds(load("last")))
)"));
  CHECK_QUIET_SUCCESS(outcome);
  CHECK(outcome.number("after") < 4 * outcome.number("before"));
  const Dump dump = job.dump();
  CHECK(notes_for(dump, "/again.so").size() < 10);
  CHECK(last_call_ran_through(dump, "last.so"));
  CHECK_FALSE(was_full(dump, Limit::Modules));
  CHECK_FALSE(was_full(dump, Limit::StackCache));
}

TEST_CASE("unloaded modules give up their slots, and no two modules share an id") {
  Job job;
  job.set("CUGUARD_RECORD_SIZE", "64M");
  CHECK_QUIET_SUCCESS(job.run(job.python(kRelays + R"(
for number in range(2200): once_through(f"op{number}")
)")));
  const Dump dump = job.dump();
  std::set<uint32_t> ids;
  for (const auto& note : notes_for(dump, "/op")) ids.insert(note.id);
  CHECK(ids.size() == 2200);
  CHECK(last_call_ran_through(dump, "op2199.so"));
  CHECK_FALSE(was_full(dump, Limit::Modules));
}

TEST_CASE("a full table of modules keeps calls quick, and room for NCCL and for the ending") {
  Job job;
  job.set("CUGUARD_RESERVE", "600M").set("CUGUARD_RESCUE", "off");
  const Outcome outcome = job.run(job.python(kRelays + R"(
gpu.SONAMES["nccl"] = os.environ["CHILDREN"] + "/own_nccl.so"
print("before", nanoseconds(load("first")))
for number in range(2200): through(load(f"op{number}"))
print("after", nanoseconds(load("last")))
world = gpu.Communicator("alone", 0, 1)
live = gpu.take_everything()
world.all_reduce()
through(load("op1800"), os.abort)
)"));
  CHECK(outcome.ending == "SIGABRT");
  CHECK(outcome.number("after") < 4 * outcome.number("before"));
  const Dump dump = job.dump();
  CHECK(was_full(dump, Limit::Modules));
  CHECK_FALSE(was_full(dump, Limit::EndingNotes));
  CHECK(dump.held(HolderKind::Library, Library::Nccl) >= 564 * kMiB);
  CHECK_FALSE(dump.stacks(StackReason::Crash).empty());
  CHECK(notes_for(dump, "/op2100.so").empty());
  CHECK(notes_for(dump, "/op1800.so").size() == 1);
}

TEST_CASE("a crash in a module that came back is not put down to the one that took its place") {
  Job job;
  const Outcome outcome = job.run(job.python(kRelays + R"(
for name in ("left", "right", "left", "right"): once_through(name)
through(load("left"), os.abort)
)"));
  CHECK(outcome.ending == "SIGABRT");
  const auto notes = job.dump().notes<ModuleNote>(NoteKind::Module);
  const auto left = notes_for(job.dump(), "/left.so").back();
  const auto latest =
      std::ranges::find(notes.rbegin(), notes.rend(), left.start, &ModuleNote::start);
  CHECK(latest->id == left.id);
}
