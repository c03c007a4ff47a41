#include "vm/log.h"

#include <spdlog/pattern_formatter.h>

#include <atomic>
#include <cstdio>
#include <memory>
#include <mutex>

#include "format/environment.h"
#include "format/printable.h"
#include "vm/lazy.h"

namespace vmx {
namespace {

spdlog::level::level_enum toSpdlog(LogLevel level) { return static_cast<spdlog::level::level_enum>(level); }

// The log has no way to fail, so it says by itself that it cannot read its setting.
LogLevel levelFromEnvironment() {
  const std::string name = wordInEnvironment("VMX_LOG");
  const spdlog::level::level_enum level = spdlog::level::from_str(name);
  if (level == spdlog::level::off && !name.empty() && name != "off" && name != "0") {
    std::fprintf(stderr, "vmx: VMX_LOG is '%s'; use error, warning, info, debug, trace or off\n",
                 printable(name).c_str());
  }
  return level > spdlog::level::err ? LogLevel::Off : static_cast<LogLevel>(level);
}

/// It uses none of spdlog's loggers, whose registry belongs to the application.
class Log {
 public:
  bool wants(LogLevel level) const { return level >= level_.load(std::memory_order_relaxed); }

  void setHandler(LogLevel level, LogHandler handler) {
    level_ = handler ? level : levelFromEnvironment();
    const std::scoped_lock turn(turnMutex());
    const ForkGuard guard;
    handler_ = std::move(handler);
  }

  void write(LogLevel level, const std::string& text) {
    const std::scoped_lock turn(turnMutex());
    if (handler_) return handler_(level, text);
    spdlog::memory_buf_t line;
    {
      const ForkGuard guard;  // the C library takes a lock to tell the local time
      formatter_.format({"vmx", toSpdlog(level), text}, line);
    }
    std::fwrite(line.data(), 1, line.size(), stderr);
    std::fflush(stderr);
  }

 private:
  /// A fork must not wait for a handler, which may itself be waiting for the forking thread. So a child makes the
  /// mutex anew.
  std::mutex& turnMutex() {
    const ForkSafeLock lock(renewal_);
    if (std::exchange(generation_, forkGeneration()) != forkGeneration()) std::construct_at(&turn_);
    return turn_;
  }

  std::atomic<LogLevel> level_ = levelFromEnvironment();
  std::mutex renewal_;
  int generation_ = forkGeneration();
  std::mutex turn_;  // held while a message is written
  LogHandler handler_;
  spdlog::pattern_formatter formatter_;
};

constinit Lazy<Log> theLog;

bool ownLogWants(LogLevel level) { return theLog.get().wants(level); }

// A line that cannot be written, for want of memory, must not fail the work that it tells of.
void writeToOwnLog(LogLevel level, const std::string& text) try {
  theLog.get().write(level, printable(text));
} catch (const std::exception&) {
  return;
}

constinit LogGate logInUse = {ownLogWants, writeToOwnLog};

}  // namespace

void setLogHandler(LogLevel level, LogHandler handler) { theLog.get().setHandler(level, std::move(handler)); }

bool isLogged(LogLevel level) { return logInUse.isLogged(level); }

void logText(LogLevel level, const std::string& text) { logInUse.logText(level, text); }

LogGate logGate() { return {ownLogWants, writeToOwnLog}; }

void forwardLogTo(LogGate other) { logInUse = other; }

}  // namespace vmx
