#include "hooks/severity.h"

#include "unit/catch.h"

using namespace cuguard::hooks;
using cuguard::format::Library;
using cuguard::format::Severity;

TEST_CASE("algorithm search, polling and teardown are routine") {
  CHECK_FALSE(severity_of({Library::Cudnn, Action::Execute, 3005}));
  CHECK_FALSE(severity_of({Library::Cudnn, Action::Execute, 9}));
  CHECK_FALSE(severity_of({Library::CublasLt, Action::Execute, 15}));
  CHECK_FALSE(severity_of({Library::Runtime, Action::Free, kUnloading}));
  CHECK_FALSE(severity_of({Library::Driver, Action::Query, kNotReady}));
  CHECK_FALSE(severity_of({Library::Cufft, Action::DestroyPlan, 5, 0, kUnloading}));
}

TEST_CASE("a number that is routine in one library is a failure in another") {
  CHECK(severity_of({Library::Cufft, Action::Plan, kUnloading}) == Severity::Earnest);
  CHECK(severity_of({Library::Cufft, Action::Plan, 15}) == Severity::Earnest);
  CHECK(severity_of({Library::Cudnn, Action::Execute, 4000}) == Severity::Earnest);
}

TEST_CASE("out-of-memory is a denial only for the application's own device allocation") {
  CHECK(severity_of({Library::Runtime, Action::Allocate, 2, 0, 0, true}) == Severity::Denial);
  CHECK(severity_of({Library::Runtime, Action::Allocate, 2, 0, 0, false}) == Severity::Earnest);
  CHECK(severity_of({Library::Runtime, Action::AllocateHost, 2, 0, 0, true}) == Severity::Earnest);
  // No room for a context.
  CHECK(severity_of({Library::Runtime, Action::Allocate, 2, 2, 0, true}) == Severity::Earnest);
}
