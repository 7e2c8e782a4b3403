// What counts as work in a survey.
#include "model/work.h"

#include "unit/catch.h"

TEST_CASE("memory that grows is work, but one huge page is not, however short the window") {
  cuguard::tool::Survey survey{};
  survey.note.window = 900'000'000;
  survey.gpu_thread.note.grown_bytes = (2U << 20U) + (140U << 10U);
  CHECK_FALSE(cuguard::tool::find_work(survey));
  survey.gpu_thread.note.grown_bytes = 4U << 20U;
  CHECK(cuguard::tool::find_work(survey));
}
