#include <regex.h>

#include "unit/catch.h"

TEST_CASE("only the shim's arch folder knows the processor") {
  const char* const pattern =
      // Its name, registers, instructions and the insides of its frames.
      R"(x86|amd64|ia32|\bREG_[A-Z]|gregs|fpregs|%%?[re](ax|bx|cx|dx|si|di|bp|sp|ip)\b|xmm|rdtsc)"
      R"(|\basm\b($|[^(]|\(($|[^C]))|\.registers\[|\.restorer\b|cuguard_(forward|clone|enter))"
      // The width of an address, the sizes of a page and a cache line, and glibc's versions.
      R"(|(<<|>>) 4[78]U?\b|ALIGN\(4096|(%|/|& ~?) ?(4096|4095|0xfff)\b|alignas\((16|64)\)|GLIBC_2)"
      // System calls that newer processors lack.
      R"(|SYS_(open|creat|stat|lstat|access|poll|select|pipe|dup2|pause|alarm|fork|vfork|time)\b)"
      R"(|SYS_(mkdir|rmdir|rename|link|unlink|symlink|readlink|chmod|getdents|getrlimit)\b)"
      R"(|SYS_(arch_prctl|epoll_wait|clone)\b)";
  // Not std::regex, which takes seconds for this without the optimiser.
  regex_t particular{};
  REQUIRE(regcomp(&particular, pattern, REG_EXTENDED | REG_NOSUB) == 0);
  const auto is_particular = [&](const std::string& line) {
    return regexec(&particular, line.c_str(), 0, nullptr, 0) == 0;
  };
  CHECK(is_particular(R"(asm volatile("pause");)"));
  int files = 0;
  const std::filesystem::path shim = CUGUARD_SOURCE_DIR "/shim";
  for (const auto& file : std::filesystem::recursive_directory_iterator(shim)) {
    if (!file.is_regular_file() || file.path().parent_path() == shim / "arch") continue;
    std::ifstream source(file.path());
    for (std::string line; std::getline(source, line);) {
      if (is_particular(line)) FAIL_CHECK(file.path() << ": " << line);
    }
    ++files;
  }
  regfree(&particular);
  CHECK(files > 100);
}
