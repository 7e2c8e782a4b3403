#include "rescue/frameworks.h"

#include "python/objects.h"

namespace cuguard::rescue {
namespace {

using python::Reference;

struct Framework {
  const char* name;
  const char* module;
  Reference (*empty_cache)(const Reference& module);
};

constexpr std::array<Framework, 2> kFrameworks = {{
    {"PyTorch", "torch._C", [](const Reference& torch) { return torch["_cuda_emptyCache"](); }},
    {"CuPy", "cupy",
     [](const Reference& cupy) { return cupy["get_default_memory_pool"]()["free_all_blocks"](); }},
}};

}  // namespace

void empty_framework_caches(Names& emptied) {
  for (const Framework& framework : kFrameworks) {
    if (framework.empty_cache(Reference::module(framework.module)))
      add_name(emptied, framework.name);
  }
}

}  // namespace cuguard::rescue
