#include "vm/log.h"

#include <spdlog/logger.h>
#include <spdlog/sinks/base_sink.h>
#include <spdlog/sinks/stdout_sinks.h>

#include <cstdlib>
#include <mutex>

namespace vmx {
namespace {

class Sink final : public spdlog::sinks::base_sink<std::mutex> {
 public:
  void setHandler(LogHandler handler) {
    const std::scoped_lock lock(mutex_);
    handler_ = std::move(handler);
  }

 private:
  void sink_it_(const spdlog::details::log_msg& message) override {
    if (handler_) {
      handler_(static_cast<LogLevel>(message.level), std::string(message.payload.begin(), message.payload.end()));
    } else {
      standardError_.log(message);
    }
  }

  void flush_() override {}

  LogHandler handler_;
  spdlog::sinks::stderr_sink_st standardError_;
};

spdlog::level::level_enum toSpdlog(LogLevel level) {
  return level == LogLevel::Off ? spdlog::level::off : static_cast<spdlog::level::level_enum>(level);
}

spdlog::level::level_enum levelFromEnvironment() {
  const char* name = std::getenv("VMX_LOG");
  return name == nullptr ? spdlog::level::off : spdlog::level::from_str(name);
}

// Kept out of spdlog's registry, which belongs to the application.
struct Log {
  Log() { logger.set_level(levelFromEnvironment()); }

  std::shared_ptr<Sink> sink = std::make_shared<Sink>();
  spdlog::logger logger{"vmx", sink};
};

// Never destroyed, since other threads may still log while the process exits.
Log& theLog() {
  static Log* const instance = new Log;
  return *instance;
}

}  // namespace

void setLogHandler(LogLevel level, LogHandler handler) {
  theLog().logger.set_level(handler ? toSpdlog(level) : levelFromEnvironment());
  theLog().sink->setHandler(std::move(handler));
}

bool isLogged(LogLevel level) { return theLog().logger.should_log(toSpdlog(level)); }

void logText(LogLevel level, const std::string& text) {
  theLog().logger.log(toSpdlog(level), spdlog::string_view_t(text));
}

}  // namespace vmx
