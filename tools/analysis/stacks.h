// Stacks for people: the user's own frames first, and the frameworks' plumbing folded away.
#pragma once

#include "analysis/words.h"
#include "reader/symbols.h"

namespace cuguard::tool {

struct StackLine {
  enum class Kind : uint8_t { Own, Other, Folded };
  Kind kind;
  std::string text;
};

/// Python frames, then native ones, each innermost first.
std::vector<StackLine> stack_lines(const Stack& stack, Symbols& symbols, bool fold);

/// "stft.py:104 in forward  <  train.py:88 in main": up to `depth` frames that are the user's, or
/// nearest to being so. Empty without frames.
std::string python_site(const std::vector<PythonFrame>& frames, size_t depth = 3);
/// The Python site, or else the native frames outside the shim and NVIDIA's libraries.
std::string site_text(const Stack& stack, Symbols& symbols, size_t depth = 3);
/// The innermost frame that python_site() would show; null without frames.
const PythonFrame* telling_frame(const std::vector<PythonFrame>& frames);

/// "at::native::fft (fft.cpp:12) in libtorch.so+0x1a2b"
std::string native_frame_text(const NativeFrame& frame, Symbols& symbols, bool whole_name = false);
/// Whether the frame lies in the C library, the C++ runtime, the loader or the shim.
bool is_system_frame(const NativeFrame& frame);
/// A C++ name without its template arguments, parameters and return type.
std::string plain_name(std::string_view name);

/// The thread that tells most about a process: the main one, unless only another has Python frames.
const ThreadStack* leading_thread(const std::vector<ThreadStack>& stacks, const Process& process);

}  // namespace cuguard::tool
