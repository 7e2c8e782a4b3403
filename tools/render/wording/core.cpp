#include "render/wording/core.h"

#include <fmt/core.h>

#include "render/launches.h"

namespace cuguard::tool {
namespace {

using Coordinates = std::array<uint32_t, 3>;

std::string gpu_exception_text(uint32_t exception) {
  static const std::map<uint32_t, const char*> texts = {
      {1, "an illegal address"},
      {2, "a stack overflow"},
      {3, "a stack overflow"},
      {4, "an illegal instruction"},
      {5, "an address that is out of range"},
      {6, "a misaligned address"},
      {7, "an address of the wrong kind of memory"},
      {8, "a jump to an invalid address"},
      {9, "a stack overflow"},
      {10, "an illegal address"},
      {11, "a misaligned address"},
      {12, "a failed assertion"},
      {14, "an illegal address"},
      {17, "an address outside its cluster's shared memory"},
      {format::kTrapException, "a trap"},
      {18, "an access to a block of its cluster that was not running"}};
  const auto known = texts.find(exception);
  return known != texts.end() ? known->second : fmt::format("exception {}", exception);
}

std::string index_text(const Coordinates& index, bool is_flat) {
  return is_flat ? std::to_string(index[0])
                 : fmt::format("({}, {}, {})", index[0], index[1], index[2]);
}

/// The GPU blames a whole warp, and not one of its threads.
std::string threads_text(const format::CoreKernel& kernel) {
  const auto is_flat = [](const Coordinates& index) { return index[1] == 0 && index[2] == 0; };
  const bool is_row = is_flat(kernel.first_thread) && is_flat(kernel.last_thread);
  const std::string first = index_text(kernel.first_thread, is_row);
  return fmt::format(
      "block {}, {}", index_text(kernel.block, kernel.grid[1] * kernel.grid[2] == 1),
      kernel.first_thread == kernel.last_thread
          ? "thread " + first
          : fmt::format("threads {} to {}", first, index_text(kernel.last_thread, is_row)));
}

std::string instruction_text(const KernelInCore& kernel) {
  const std::string function =
      kernel.function.name.empty() ? "" : " in " + kernel_text(kernel.function);
  if (kernel.lines.empty()) {
    return kernel.stored_name.empty()
               ? "in code that it does not hold"
               : fmt::format("at offset {:#x}{}", kernel.entry.offset, function);
  }
  Lines places;
  for (const PythonFrame& line : kernel.lines)
    places.push_back(fmt::format("{}:{}", base_name(line.file), line.line));
  places.erase(std::unique(places.begin(), places.end()), places.end());
  places[0] += function;
  return "at " + join(places, "  <  ");
}

std::string stray_text(const format::PointerArgument& stray) {
  using enum format::Target;
  const int number = stray.index + 1;
  if (stray.target == Null) return fmt::format("Its argument {} is a null pointer.", number);
  return fmt::format("Its argument {} points at {}: {:#x}.", number,
                     stray.target == Host    ? "host memory"
                     : stray.target == Freed ? "memory that had been freed"
                                             : "no memory at all",
                     stray.address);
}

void add_core_kernel(Lines& lines, const KernelInCore& kernel, bool needs_name) {
  const format::CoreKernel& entry = kernel.entry;
  const std::string name = needs_name ? kernel_text(kernel_name(kernel.stored_name)) : "it";
  if (entry.exception == 0) {
    lines.push_back(
        fmt::format("When it was ended, {} stood {}, with {} of its {}; the first is {}.", name,
                    instruction_text(kernel), count_text(entry.warps),
                    counted(entry.all_warps, "running warp"), threads_text(entry)));
    return;
  }
  lines.push_back(fmt::format(
      "The GPU's core dump shows {}{} {}{}.", gpu_exception_text(entry.exception),
      needs_name ? " in " + name : "", instruction_text(kernel),
      !kernel.has_warp() ? ". The thread had ended, so its block and arguments are not known"
      : entry.warps > 1  ? fmt::format(", in {} and in {}", threads_text(entry),
                                       counted(entry.warps - 1, "other warp"))
                         : ", in " + threads_text(entry)));
  constexpr size_t kStraysShown = 2;
  for (size_t index = 0; index < std::min(kernel.strays.size(), kStraysShown); ++index)
    lines.push_back(stray_text(kernel.strays[index]));
}

std::string no_core_text(const CoreFacts& core) {
  using enum CoreFacts::State;
  switch (core.state) {
    case NotArmed:
      return core.reason + ".";
    case NotWritten:
      return "The driver wrote no GPU core dump for this.";
    case Lost:
      return fmt::format("The GPU's core dump could not be stored beside the dump: {}.",
                         core.reason);
    case Cut:
      return "The GPU's core dump is cut short, so it cannot be read.";
    case Damaged:
      return "The GPU's core dump is damaged, or of a form that this cuguard cannot read.";
    case Missing:
      return "The GPU's core dump is not beside the dump, or may not be read. A later fault of the "
             "same command removes it.";
    case Unread:
      return "The GPU's core dump has not been read yet: run cuguard report again.";
    case Read:
      break;
  }
  return "The GPU's core dump shows no kernel with an exception.";
}

}  // namespace

Lines core_lines(const std::optional<CoreFacts>& core) {
  if (!core) return {};
  if (core->kernels.empty()) return {no_core_text(*core)};
  Lines lines;
  for (const KernelInCore& kernel : core->kernels)
    add_core_kernel(lines, kernel, core->kernels.size() > 1);
  return lines;
}

std::string core_remedy(const std::optional<CoreFacts>& core) {
  if (!core || core->instruction() == 0) return {};
  const KernelInCore& kernel = core->kernels[0];
  if (kernel.entry.exception == format::kTrapException)
    return "the kernel gave up by itself. Check its inputs against the condition before the trap.";
  if (!kernel.strays.empty() && kernel.strays[0].target != format::Target::Null)
    return fmt::format(
        "check where the kernel's argument {} comes from: it needs memory that the GPU can reach.",
        kernel.strays[0].index + 1);
  if (kernel.lines.empty()) {
    return "check the pointers, sizes and strides that this launch is given. If the kernel is "
           "yours, compile it with -lineinfo to see its line.";
  }
  return fmt::format("check the index or pointer that {}:{} uses{}.",
                     base_name(kernel.lines.back().file), kernel.lines.back().line,
                     kernel.has_warp() ? " in that block" : "");
}

}  // namespace cuguard::tool
