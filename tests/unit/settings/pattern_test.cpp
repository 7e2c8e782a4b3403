#include <algorithm>
#include <string>
#include <vector>

#include "cuguard/settings.h"
#include "unit/catch.h"

using namespace cuguard;

namespace {

std::string expanded(const std::string& text, std::string_view job = "81234") {
  const std::array<const char*, 4> environment = {"RANKS=9", "RANK=3", "SCRATCH=/s/me", nullptr};
  PathPattern pattern{};
  std::ranges::copy(text, pattern.begin());
  PathPattern result;
  result.fill('x');
  const PatternValues values = {"node07", job, 4'000'000'010, environment.data()};
  return expand_pattern(pattern, values, result) ? result.data() : "(too long)";
}

std::string job_among(std::vector<const char*> environment) {
  environment.push_back(nullptr);
  return std::string(job_id(environment.data()));
}

}  // namespace

TEST_CASE("A pattern expands to the host, job, pid and variables") {
  CHECK(expanded("%q{SCRATCH}/%j/%h-%p-%q{RANK}-100%%") == "/s/me/81234/node07-4000000010-3-100%");
  CHECK(expanded("%%p") == "%p");
}

TEST_CASE("A missing job or variable never turns a path into another folder's") {
  CHECK(expanded("%j/dumps", "") == "no-job/dumps");
  CHECK(expanded("%q{WORK}/dumps") == "no-WORK/dumps");
  CHECK(expanded("dumps/%j", "/etc/x") == "dumps/_etc_x");
}

TEST_CASE("An expansion that does not fit is refused") {
  CHECK(expanded(std::string(kMaxPath - 7, 'a') + "%h").size() == kMaxPath - 1);
  CHECK(expanded(std::string(kMaxPath - 6, 'a') + "%h") == "(too long)");
}

TEST_CASE("The scheduler's job id comes before the launcher's") {
  CHECK(job_among({"TORCHELASTIC_RUN_ID=abc", "SLURM_JOB_ID=7"}) == "7");
  CHECK(job_among({"SLURM_JOB_ID=", "PBS_JOBID=8.head"}) == "8.head");
  CHECK(job_among({"TORCHELASTIC_RUN_ID=abc"}) == "abc");
  CHECK(job_among({"TORCHELASTIC_RUN_ID=none", "JOB_IDS=1"}).empty());
  CHECK(job_id(nullptr).empty());
}
