#include "outcome.h"

#include <sys/wait.h>

#include <sstream>

#include "causes/live_hang.h"
#include "render/calls.h"
#include "render/html.h"
#include "render/json.h"
#include "render/markdown.h"
#include "render/table.h"
#include "render/text.h"

namespace cuguard::tool::test {
namespace {

Process read_bytes(std::string bytes) {
  return read_process({"test.cuguard", std::make_shared<const std::string>(std::move(bytes))});
}

}  // namespace

std::string Verdict::first_screen() const {
  return text.substr(0, text.find("\n\n", text.find("Remedy: ")));
}

Verdict verdict_of(const Job& job) {
  Dumps dumps;
  for (const DumpBuilder& each : job) {
    dumps.processes.push_back(read_bytes(each.bytes()));
    if (each.running) dumps.processes.back().state = State::Running;
  }
  const Report report(std::move(dumps), {});
  const Finding& found = report.verdict;
  Verdict verdict{.cause = std::string(found.cause),
                  .detail = std::string(found.detail),
                  .proven = found.confidence == Confidence::Proven,
                  .rank = found.blame.rank.value_or(-1),
                  .remedy = found.remedy,
                  .text = report_text(report, {}),
                  .advised_reserve = report.judgement().advice.reserve,
                  .is_blocked = find_live_hang(report.judgement()).value_or(LiveHang()).is_blocked};
  for (const Finding& finding : report.findings) verdict.findings.emplace_back(finding.cause);
  for (const PastVerdict& each : report.history.verdicts) verdict.runs.emplace_back(each.cause);
  UNSCOPED_INFO(verdict.text);
  return verdict;
}

std::vector<std::string> every_output(const std::string& dump) {
  Dumps dumps;
  dumps.processes.push_back(read_bytes(dump));
  const Report report(std::move(dumps), {});
  std::ostringstream calls;
  Record record(report.dumps.processes[0]);
  write_calls(calls, record, {}, StackDetail::Full, report.symbols, {});
  std::ostringstream trace;
  write_trace(trace, report.run(), report.run().processes, report.symbols);
  return {report_text(report, {}),
          report_text(report, {.colour = true, .width = 60}),
          report_json(report),
          report_html(report),
          calls.str(),
          ranks_table(report.run(), report.run().processes, 10, {}),
          trace.str(),
          report_markdown(report)};
}

Job ranks_at_work(int size) {
  Job job;
  for (int rank = 0; rank < size; ++rank) {
    DumpBuilder& process = job.emplace_back(100 + rank);
    process.rank(rank, size).join(1, rank, size).at("/src/trainer.py", 88, "step");
    for (int step = 0; step < 20; ++step) process.enqueue(1, "ncclAllReduce").pause(0.1).finish(1);
  }
  return job;
}

Folder::Folder() : path(std::filesystem::temp_directory_path() / "cuguard-test-XXXXXX") {
  REQUIRE(mkdtemp(path.data()) != nullptr);
}

Folder::~Folder() {
  std::error_code ignored;
  std::filesystem::remove_all(path, ignored);
}

std::string Folder::write(const std::string& name, const std::string& bytes) const {
  const std::filesystem::path file = path + "/" + name;
  std::filesystem::create_directories(file.parent_path());
  std::ofstream(file, std::ios::binary) << bytes;
  return file;
}

bool Folder::holds(const std::string& name) const {
  return std::filesystem::exists(std::filesystem::symlink_status(path + "/" + name));
}

CommandResult shell(const std::string& line) {
  FILE* pipe = popen((line + " 2>&1").c_str(), "r");  // NOLINT(bugprone-command-processor)
  std::string output;
  for (int letter = fgetc(pipe); letter != EOF; letter = fgetc(pipe))
    output += static_cast<char>(letter);
  const int status = pclose(pipe);
  UNSCOPED_INFO(line << "\n" << output);
  return {WIFEXITED(status) ? WEXITSTATUS(status) : -1, output};
}

CommandResult run_tool(const std::string& arguments, const std::string& before) {
  return shell(before + " '" + build_folder() + "/cuguard' " + arguments);
}

}  // namespace cuguard::tool::test
