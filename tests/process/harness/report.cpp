// Apart from job.cpp, because the JSON library is slow to compile.
#include <nlohmann/json.hpp>

#include "process/harness/job.h"

namespace cuguard::test {

Report Job::report(const Path& path) const {
  const std::string target = path.empty() ? dump_folder : path;
  const Outcome as_text = tool({"report", target});
  const Outcome as_json = tool({"report", target, "--json"});
  if (as_text.ending != "exit 0" || as_json.ending != "exit 0") {
    throw std::runtime_error("cuguard report gave no report: " + as_text.err);
  }
  const auto verdict = nlohmann::json::parse(as_json.out).at("verdict");
  return {.cause = verdict.at("cause"),
          .rank = verdict.at("rank").is_null() ? kNoRank : verdict.at("rank").get<int>(),
          .remedy = verdict.at("remedy").is_null() ? "" : verdict.at("remedy"),
          .text = as_text.out,
          .json = as_json.out};
}

}  // namespace cuguard::test
