#include "analysis/stacks.h"

#include <fmt/core.h>

#include <algorithm>
#include <set>

namespace cuguard::tool {
namespace {

using Kind = StackLine::Kind;

bool starts_with_any(std::string_view text, std::initializer_list<std::string_view> prefixes) {
  return std::ranges::any_of(prefixes, [&](auto prefix) { return text.starts_with(prefix); });
}

/// The installed package that a file belongs to; empty for any other file.
std::string_view package_of(std::string_view file) {
  constexpr std::string_view kMark = "-packages/";
  const size_t at = file.rfind(kMark);
  if (at == std::string_view::npos) return {};
  file.remove_prefix(at + kMark.size());
  return file.substr(0, file.find('/'));
}

/// The name under which a frame is folded; empty for a frame that is shown.
std::string_view plumbing_of(const PythonFrame& frame) {
  static const std::set<std::string_view> frameworks = {"torch",   "cupy",  "cupyx",      "jax",
                                                        "jaxlib",  "numpy", "tensorflow", "triton",
                                                        "_pytest", "pluggy"};
  const std::string_view package = package_of(frame.file);
  if (!package.empty()) return frameworks.contains(package) ? package : "";
  const bool standard = frame.file.starts_with("<frozen ") ||
                        mentions(frame.file, {"/lib/python3", "/lib64/python3"});
  return standard ? "Python" : "";
}

bool is_own(const PythonFrame& frame) {
  return package_of(frame.file).empty() && plumbing_of(frame).empty();
}

std::string_view module_name(const NativeFrame& frame) {
  return frame.module != nullptr ? base_name(frame.module->path) : "";
}

std::string_view plumbing_of(const NativeFrame& frame, Symbols& symbols) {
  if (frame.module == nullptr) return "";
  if (frame.module->note.is_shim != 0) return "cuguard";
  const std::string_view module = module_name(frame);
  if (starts_with_any(module, {"python", "libpython", "libffi", "_ctypes"})) return "Python";
  const std::string name = plain_name(symbols.resolve(frame).function);
  if (starts_with_any(name, {"_start", "__libc_start", "start_thread", "clone", "__clone",
                             "execute_native_thread_routine"})) {
    return "start-up";
  }
  if (name.empty() && frame.is_return_address && is_system_frame(frame)) return "the C library";
  if (!starts_with_any(module, {"libtorch", "libc10"})) return "";
  const bool dispatches =
      mentions(name, {"wrapper_", "variabletype", "thpvariable", "redispatch"}) ||
      starts_with_any(name, {"c10::impl::", "c10::Dispatcher", "c10::BoxedKernel",
                             "at::_ops::", "c10::KernelFunction", "pybind11::", "std::"});
  return dispatches ? "PyTorch's dispatcher" : "";
}

/// Adds a line for each frame, and one for each stretch of plumbing.
template <typename Frame, typename Plumbing, typename Line>
void add_folded(std::vector<StackLine>& lines, const std::vector<Frame>& frames, Plumbing plumbing,
                Line line) {
  for (size_t first = 0; first < frames.size();) {
    Lines names;
    size_t end = first;
    for (; end < frames.size(); ++end) {
      const std::string name(plumbing(frames[end]));
      if (name.empty()) break;
      if (std::ranges::find(names, name) == names.end()) names.push_back(name);
    }
    if (end == first) {
      lines.push_back(line(frames[first++]));
      continue;
    }
    lines.push_back({Kind::Folded, fmt::format("... {} of {}", counted(end - first, "frame"),
                                               join(names, ", "))});
    first = end;
  }
}

std::vector<const PythonFrame*> telling_frames(const std::vector<PythonFrame>& frames,
                                               size_t depth) {
  std::vector<const PythonFrame*> chosen;
  for (const PythonFrame& frame : frames) {
    if (chosen.size() < depth && plumbing_of(frame).empty()) chosen.push_back(&frame);
  }
  const auto own = std::ranges::find_if(frames, is_own);
  if (own != frames.end() && !chosen.empty() && &*own > chosen.back()) chosen.back() = &*own;
  if (!chosen.empty()) return chosen;
  for (size_t index = 0; index < std::min(depth, frames.size()); ++index) {
    chosen.push_back(&frames[index]);
  }
  return chosen;
}

}  // namespace

std::string plain_name(std::string_view name) {
  constexpr std::string_view kAnonymous = "(anonymous namespace)::";
  std::string result;
  int depth = 0;
  while (!name.empty()) {
    if (name.starts_with(kAnonymous)) {
      name.remove_prefix(kAnonymous.size());
      continue;
    }
    if (depth == 0 && name.starts_with("operator")) {
      const std::string_view word = name.substr(0, name.find('(', sizeof "operator"));
      return result.append(word.substr(0, word.find('<', sizeof "operator<")));
    }
    const char letter = name[0];
    name.remove_prefix(1);
    if (letter == '<' || letter == '(' || letter == '[') ++depth;
    if (depth == 0 && letter == ' ') {
      if (starts_with_any(name, {"const", "[", "&"})) break;
      result.clear();
    } else if (depth == 0) {
      result += letter;
    }
    if ((letter == '>' || letter == ')' || letter == ']') && depth > 0) --depth;
  }
  return result;
}

bool is_system_frame(const NativeFrame& frame) {
  return frame.module != nullptr &&
         (frame.module->note.is_shim != 0 ||
          starts_with_any(module_name(frame), {"libc.so", "libc-", "libpthread", "libstdc++",
                                               "libgcc_s", "ld-linux", "linux-vdso"}));
}

std::string native_frame_text(const NativeFrame& frame, Symbols& symbols, bool whole_name) {
  if (frame.module == nullptr) return fmt::format("{:#x} in no known module", frame.address);
  const Symbol& symbol = symbols.resolve(frame);
  std::string text = whole_name ? symbol.function : plain_name(symbol.function);
  if (!symbol.file.empty()) {
    text += fmt::format("{}({}:{})", text.empty() ? "" : " ", base_name(symbol.file), symbol.line);
  }
  return fmt::format("{}{}{}+{:#x}", text, text.empty() ? "" : " in ", module_name(frame),
                     frame.address - frame.module->note.bias);
}

std::vector<StackLine> stack_lines(const Stack& stack, Symbols& symbols, bool fold) {
  std::vector<StackLine> lines;
  // A thread that runs only a framework's code would fold to nothing.
  const bool fold_python = fold && std::ranges::any_of(stack.python, [](const PythonFrame& frame) {
                             return plumbing_of(frame).empty();
                           });
  add_folded(
      lines, stack.python,
      [&](const PythonFrame& frame) { return fold_python ? plumbing_of(frame) : ""; },
      [](const PythonFrame& frame) {
        return StackLine{is_own(frame) ? Kind::Own : Kind::Other,
                         fmt::format("{}:{} in {}", frame.file, frame.line, frame.function)};
      });
  if (stack.python_cut)
    lines.push_back({Kind::Folded, "... outer Python frames were not recorded"});
  add_folded(
      lines, stack.native,
      [&](const NativeFrame& frame) { return fold ? plumbing_of(frame, symbols) : ""; },
      [&](const NativeFrame& frame) {
        return StackLine{Kind::Other, native_frame_text(frame, symbols)};
      });
  if (stack.native_cut) lines.push_back({Kind::Folded, "... the native stack is partial"});
  return lines;
}

const PythonFrame* telling_frame(const std::vector<PythonFrame>& frames) {
  return frames.empty() ? nullptr : telling_frames(frames, 2).front();
}

std::string python_site(const std::vector<PythonFrame>& frames, size_t depth) {
  Lines parts;
  for (const PythonFrame* frame : telling_frames(frames, depth)) {
    parts.push_back(
        fmt::format("{}:{} in {}", base_name(frame->file), frame->line, frame->function));
  }
  return join(parts, "  <  ");
}

std::string site_text(const Stack& stack, Symbols& symbols, size_t depth) {
  if (!stack.python.empty()) return python_site(stack.python, depth);
  Lines parts;
  for (const bool strict : {true, false}) {
    for (const NativeFrame& frame : stack.native) {
      if (parts.size() == std::min<size_t>(depth, 2)) break;
      if (is_system_frame(frame)) continue;
      const bool nvidia = frame.module != nullptr && frame.module->note.library != Library::None;
      if (strict && (nvidia || !plumbing_of(frame, symbols).empty())) continue;
      parts.push_back(native_frame_text(frame, symbols));
    }
    if (!parts.empty()) break;
  }
  return join(parts, "  <  ");
}

const ThreadStack* leading_thread(const std::vector<ThreadStack>& stacks, const Process& process) {
  const auto worth = [&](const ThreadStack& each) {
    return std::pair(!each.stack.python.empty(), each.note.thread == process.header.pid);
  };
  return stacks.empty() ? nullptr : &*std::ranges::max_element(stacks, {}, worth);
}

}  // namespace cuguard::tool
