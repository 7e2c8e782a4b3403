#include "base/log.h"

#include <spdlog/details/null_mutex.h>
#include <spdlog/logger.h>
#include <spdlog/sinks/base_sink.h>

#include "base/system.h"

namespace cuguard {
namespace {

// It holds no lock and no descriptor, so it is safe across a fork. It also keeps clear of spdlog's
// pattern formatter, which takes libc's time zone lock.
class LineSink final : public spdlog::sinks::base_sink<spdlog::details::null_mutex> {
 public:
  LineSink() : base_sink(nullptr) {}

 protected:
  void sink_it_(const spdlog::details::log_msg& message) override {
    const Text<32> prefix = log_prefix();
    spdlog::memory_buf_t lines;
    std::string_view rest(message.payload.data(), message.payload.size());
    while (!rest.empty()) {
      for (const auto part : {prefix.view(), take_until(rest, '\n'), std::string_view("\n")}) {
        lines.append(part.data(), part.data() + part.size());
      }
    }
    write_log({lines.data(), lines.size()});
  }
  void flush_() override {}
};

}  // namespace

void log(LogLevel level, std::string_view message) {
  if (!logs(level)) return;
  const KeptErrno kept;
  spdlog::logger logger("cuguard", std::make_shared<LineSink>());
  logger.log(spdlog::level::info, spdlog::string_view_t(message.data(), message.size()));
}

}  // namespace cuguard
