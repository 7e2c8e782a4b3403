// Each row of the shim's table of Pythons is true, and an interpreter without one is left alone.
#include "process/harness/harness.h"
#include "python/debug_offsets.h"

namespace {

using cuguard::python::Field;
using cuguard::python::kLayouts;
using cuguard::python::Layout;

std::string row_text(const Layout& layout) {
  std::string text;
  for (const int value : std::bit_cast<std::array<int, sizeof layout / sizeof(int)>>(layout))
    text += std::to_string(value) + " ";
  return text;
}

std::string common_text() {
  using enum Field;
  std::string text;
  for (const Field field :
       {Type, Length, StringState, BytesData, TypeName, TypeSize, TypeDealloc, TypeGetAttribute,
        TypeFlags, TypeMembers, TypeDict, TypeDictOffset, TypeBases}) {
    text += std::to_string(static_cast<int>(field)) + " ";
  }
  return text + std::to_string(cuguard::python::kNextThreadState) + " " +
         std::to_string(cuguard::python::kInterpreterOfState) + " ";
}

std::vector<std::string> free_threaded_pythons() {
  std::vector<std::string> found = all_pythons();
  std::erase_if(found, [](const std::string& path) {
    std::error_code missing;
    return !path.ends_with('t') &&
           std::filesystem::file_size(path) != std::filesystem::file_size(path + "t", missing);
  });
  return found;
}

}  // namespace

TEST_CASE("each row of Python's layouts is what that version's headers say") {
  Job job;
  const Outcome outcome =
      job.run_without_shim(job.python("interpreters = '" + variable("TEST_PYTHONS", "python3") +
                                      "'\nsource = '" CUGUARD_SOURCE_DIR R"py('
import subprocess
ask = "import sys, sysconfig; print(sys.version_info[1], sysconfig.get_path('include'))"
for interpreter in interpreters.split():
    minor, folder = subprocess.check_output([interpreter, "-c", ask], text=True).split()
    if not os.path.exists(folder + "/Python.h"): continue  # A system's, without its headers.
    # No free-threaded build of the newest is needed for its offsets.
    for flags in [[]] + [["-DPy_GIL_DISABLED=1"]] * (int(minor) >= 15):
        subprocess.check_call(["g++", "-x", "c", "-I", folder, "-I", folder + "/internal", *flags,
                               source + "/tests/process/python/layout.c", "-o", "layout"])
        print(subprocess.check_output("./layout", text=True).replace("\n", "| "))
)py"));
  REQUIRE(outcome.ending == "exit 0");
  size_t matched = 0;
  for (const Layout& layout : kLayouts) {
    const size_t count =
        count_of("\n" + outcome.out, "\n" + row_text(layout) + "| " + common_text());
    CAPTURE(row_text(layout), outcome.out);
#ifdef __x86_64__  // The emulated system has fewer interpreters.
    CHECK((count > 0 || !(layout.is_free_threaded() || layout.minor >= 14)));
#endif
    matched += count;
  }
  CHECK(matched > 0);
  CHECK(matched == count_of(outcome.out, "\n"));
}

TEST_CASE("a free-threaded Python has its lines on every thread, and dies as it would") {
  const std::vector<std::string> interpreters = free_threaded_pythons();
  REQUIRE_FALSE(interpreters.empty());
  const std::string interpreter = GENERATE_COPY(from_range(interpreters));
  const std::string ending = GENERATE("raise KeyError(7)", "signal.raise_signal(signal.SIGINT)");
  CAPTURE(interpreter, ending);
  Job job;
  const Command command = job.python(R"(
signal.signal(signal.SIGINT, signal.default_int_handler)
assert not sys._is_gil_enabled()
def step():
    gpu.matmul()  # here
    raise ValueError("skipped")
def work():
    for index in range(300):
        try: step()
        except ValueError as error: error.__traceback__.tb_frame
        exec(f"gpu.fft(512)  # {index}")
gpu.fft(512)
threads = [threading.Thread(target=work) for _ in range(4)]
for thread in threads: thread.start()
for thread in threads: thread.join()
)" + ending,
                                     interpreter);
  const Outcome outcome = job.run(command);
  CHECK(outcome.ending == job.run_without_shim(command).ending);
  const Dump dump = job.dump();
  CHECK_CONTAINS(dump.python_stack(dump.last_call("cublasSgemm_v2").python_stack),
                 job.line_of("# here"));
  CHECK(job.report().cause == (ending.starts_with("raise") ? "application-error" : "killed"));
}

TEST_CASE("a Python whose published offsets are not those of its row is left alone") {
  const std::vector<std::string> interpreters = free_threaded_pythons();
  REQUIRE_FALSE(interpreters.empty());
  Job job;
  // A copy of the interpreter, whose table of offsets claims another version.
  job.set("PYTHONHOME", Path(interpreters[0]).parent_path().parent_path());
  job.set("LD_LIBRARY_PATH",
          built("sim").string() + ":" +
              (Path(interpreters[0]).parent_path().parent_path() / "lib").string());
  std::string image = read_file(interpreters[0]);
  const size_t minor = image.find(std::string("xdebugpy\xf0", 9)) + 10;
  REQUIRE(minor > 10);
  image[minor] = 99;
  const Path copy = job.folder / "python";
  write_file(copy, image);
  std::filesystem::permissions(copy, std::filesystem::perms::owner_all);
  const Outcome outcome = job.run(job.python(R"(
      def slots(): return [ctypes.string_at(id(each), 200)[32:] for each in (KeyError, SystemExit, type(slots.__code__))]
      before = slots(); gpu.matmul(); time.sleep(0.05)
      print(slots() == before)
      raise KeyError(7)
  )",
                                             copy));
  CHECK(outcome.ending == "exit 1");
  CHECK(outcome.out == "True\n");
  CHECK(job.dump().notes<ExceptionNote>(NoteKind::Exception).empty());
  CHECK_CONTAINS(job.report().text, "leaves it alone");
}
