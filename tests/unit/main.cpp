// Catch2's own command line, and two more forms for tests/run.sh: `--names` lists the cases that
// are not hidden, with their tags, and `--case NAME` runs the one with exactly that name.
#if __has_include(<catch2/catch_session.hpp>)
#include <catch2/catch_session.hpp>
#include <catch2/catch_test_case_info.hpp>
#include <catch2/interfaces/catch_interfaces_registry_hub.hpp>
#include <catch2/interfaces/catch_interfaces_testcase.hpp>
#else
#define CATCH_CONFIG_RUNNER
#endif

#include <array>
#include <iostream>
#include <string_view>

#include "unit/catch.h"

namespace {

constexpr int kSkippedStatus = 77;
bool skipped = false;

void print_names() {
  const auto& registry = Catch::getRegistryHub().getTestCaseRegistry();
#ifdef CATCH_CONFIG_RUNNER
  for (const auto& test : registry.getAllTests()) {
    if (!test.isHidden()) std::cout << test.name << '\t' << test.tagsAsString() << '\n';
  }
#else
  for (const auto* test : registry.getAllInfos()) {
    if (!test->isHidden()) std::cout << test->name << '\t' << test->tagsAsString() << '\n';
  }
#endif
}

std::string escaped(std::string_view name) {
  std::string result;
  for (const char letter : name) {
    if (std::string_view(R"(\,[]"~)").find(letter) != std::string_view::npos) result += '\\';
    result += letter;
  }
  return result;
}

}  // namespace

void cuguard::test::mark_skipped(const std::string& reason) {
  skipped = true;
  std::cout << "skipped: " << reason << '\n';
}

int main(int argc, char** argv) {
  if (argc == 2 && std::string_view(argv[1]) == "--names") {
    print_names();
    return 0;
  }
  Catch::Session session;
  if (argc != 3 || std::string_view(argv[1]) != "--case") return session.run(argc, argv);

  const std::string name = escaped(argv[2]);
#ifdef CATCH_CONFIG_RUNNER
  const char* const no_match = "NoTests";
#else
  const char* const no_match = "UnmatchedTestSpec";
#endif
  const std::array<const char*, 5> arguments = {argv[0], "--warn", no_match, name.c_str(), nullptr};
  if (session.run(static_cast<int>(arguments.size()) - 1, arguments.data()) != 0) return 1;
  return skipped ? kSkippedStatus : 0;
}
