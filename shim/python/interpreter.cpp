#include "python/interpreter.h"

#include "base/loader.h"

namespace cuguard::python {
namespace {

const Layout* layout_for(std::string_view description) {
  // The debug builds that trace references put two more pointers at the start of every object.
  if (!description.starts_with("3.") || contains(description, "free-threading") ||
      find_symbol(RTLD_DEFAULT, "_Py_PrintReferences") != nullptr) {
    return nullptr;
  }
  const uint64_t minor = parse_number(after(description, 2));
  const auto* found = std::ranges::find(kLayouts, static_cast<int>(minor), &Layout::minor);
  return found != kLayouts.end() ? found : nullptr;
}

}  // namespace

void find_interpreter() {
  const char* (*describe)() = nullptr;
  if (!interpreter.version.empty() || !find_function(describe, RTLD_DEFAULT, "Py_GetVersion")) {
    return;
  }
  const std::string_view description = describe();
  interpreter.version << field(description, 0);
  interpreter.code_type = word(find_symbol(RTLD_DEFAULT, "PyCode_Type"));
  const auto bind = [](auto& function, const char* name) {
    return find_function(function, RTLD_DEFAULT, name);
  };
  const bool complete = interpreter.code_type != 0 &&
                        (bind(interpreter.is_finalizing, "Py_IsFinalizing") ||
                         bind(interpreter.is_finalizing, "_Py_IsFinalizing")) &&
                        bind(interpreter.this_thread_state, "PyGILState_GetThisThreadState") &&
                        bind(interpreter.main_interpreter, "PyInterpreterState_Main") &&
                        bind(interpreter.first_thread_state, "PyInterpreterState_ThreadHead") &&
                        bind(interpreter.holds_gil, "PyGILState_Check") &&
                        bind(interpreter.is_initialized, "Py_IsInitialized");
  if (complete) store(interpreter.layout, layout_for(description));
}

}  // namespace cuguard::python
