// The wrapped functions by id, and how their calls read as text. Signal-safe.
#pragma once

#include "base/text.h"
#include "cuguard/status.h"
#include "record/record.h"

namespace cuguard::record {

struct Function {
  const char* name;
  FunctionNote note;
  std::array<const char*, kMaxArguments> labels;
};

/// Set by the hooks. Entry n has id n + 1.
inline constinit std::span<const Function> functions;

inline const Function& function(uint16_t id) {
  static constexpr Function kUnknown{"?", {}, {}};
  return id >= 1 && id <= functions.size() ? functions[id - 1U] : kUnknown;
}

template <size_t N>
void append_status(Text<N>& text, uint16_t id, int status) {
  if (const char* name = status_name(function(id).note.library, status)) {
    text << name;
  } else {
    text << "status " << status;
  }
}

/// Such as "cufftXtMakePlanMany(plan=3, n=512, batch=7215)".
template <size_t N>
void append_call(Text<N>& text, const Call& call) {
  const Function& called = function(call.function);
  text << called.name << '(';
  const char* separator = "";
  for (size_t index = 0; index < kMaxArguments; ++index) {
    const ArgumentType type = called.note.arguments[index];
    const uint64_t value = call.arguments[index];
    if (type == ArgumentType::None || (type == ArgumentType::Dimension && value == 0)) continue;
    if (type == ArgumentType::Dimension && index > 0 && called.note.arguments[index - 1] == type) {
      text << 'x' << value;
      continue;
    }
    text << separator << called.labels[index] << '=';
    separator = ", ";
    if (const char* name = value_name(type, value)) {
      text << name;
    } else if (type == ArgumentType::Bytes) {
      text << Size{value};
    } else if (type == ArgumentType::Address || type == ArgumentType::Communicator) {
      text << "0x" << Hex{value};
    } else {
      text << static_cast<int64_t>(value);
    }
  }
  text << ')';
  if (call.sequence != 0) text << " #" << call.sequence;
}

/// Such as "2.2 MiB of 10.9 GiB free on cuda:3".
template <size_t N>
void append_free_memory(Text<N>& text, int ordinal, uint64_t free_bytes) {
  if (ordinal == kNoDevice || free_bytes == kUnknownBytes) {
    text << "free GPU memory unknown";
  } else {
    text << Size{free_bytes} << " of " << Size{load(device(ordinal).total_bytes)}
         << " free on cuda:" << ordinal;
  }
}

}  // namespace cuguard::record
