// The names of the Python functions in stored stacks. They lie in the record's journal of code.
#pragma once

#include <string_view>

#include "record/record.h"

namespace cuguard::stacks {

/// A function's id is its slot, and above that how often the slot had been freed before.
inline constexpr uint32_t kFunctionSlots = 1U << 14U;

/// Added if need be. 0 when there is no room. Under new_stack_mutex.
uint32_t intern_function(std::string_view file, std::string_view name);

/// False for 0, and once its name has been freed.
bool is_function(uint32_t id);

/// For a CodeNote that is being freed. Under new_stack_mutex.
void forget_function(uint32_t id);

/// How many of the slots are taken, in eighths.
size_t eighths_of_functions();

struct PythonLine {
  std::string_view file;  ///< Empty when that is not known.
  std::string_view function;
  uint32_t line;
};

/// Of a Python frame in the tree, by its index.
PythonLine python_line(uint32_t index);

}  // namespace cuguard::stacks
