// Catch2, version 2 or 3, whichever is installed, and a way to skip a test in both.
#ifndef CUGUARD_TESTS_UNIT_CATCH_H  // Not `#pragma once`: this file is also compiled alone.
#define CUGUARD_TESTS_UNIT_CATCH_H

#if __has_include(<catch2/catch_test_macros.hpp>)
#include <catch2/catch_approx.hpp>
#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>
#include <catch2/generators/catch_generators_range.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>
using Catch::Approx;
using Catch::Matchers::ContainsSubstring;
#else
#include <catch2/catch.hpp>
inline auto ContainsSubstring(const std::string& text) { return Catch::Matchers::Contains(text); }
#endif

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

using Catch::Matchers::EndsWith;
using Catch::Matchers::StartsWith;

namespace cuguard::test {
void mark_skipped(const std::string& reason);
}

/// A sanitized build is ten times slower, and takes every 13th round of a long loop.
inline const unsigned kRoundStep = std::getenv("SANITIZE") != nullptr ? 13 : 1;

/// The build under test. A sanitized one shares some tests' objects with the ordinary one.
inline std::string build_folder() {
  const char* folder = std::getenv("TEST_BUILD_DIR");
  return folder != nullptr ? folder : CUGUARD_BUILD_DIR;
}

/// Leaves the test case, which then counts as skipped, and prints the reason.
#define SKIP_UNLESS(condition, reason)   \
  if (!(condition)) {                    \
    cuguard::test::mark_skipped(reason); \
    return;                              \
  }

#endif
