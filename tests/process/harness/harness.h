// All that a process test includes.
#pragma once

#include <csignal>

#include "process/harness/job.h"
#include "process/harness/mounts.h"
#include "unit/catch.h"

using namespace cuguard::test;
using namespace cuguard::format;

/// The child exited 0 and wrote nothing to stderr.
#define CHECK_QUIET_SUCCESS(outcome)    \
  do {                                  \
    const Outcome& checked = (outcome); \
    CHECK(checked.ending == "exit 0");  \
    CHECK(checked.err.empty());         \
  } while (false)

#define CHECK_CONTAINS(text, part) CHECK_THAT(text, ContainsSubstring(part))
#define CHECK_LACKS(text, part) CHECK_THAT(text, !ContainsSubstring(part))
