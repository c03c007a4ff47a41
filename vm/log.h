#pragma once

#include <fmt/core.h>

#include <cstdint>
#include <functional>
#include <string>

namespace vmx {

enum class LogLevel : uint8_t { Trace, Debug, Info, Warning, Error, Off };

using LogHandler = std::function<void(LogLevel level, const std::string& message)>;

/// Sends the process's messages of `level` and above to `handler`, one at a time. Without a handler they go to standard
/// error, and only from the level that the environment variable VMX_LOG names.
void setLogHandler(LogLevel level, LogHandler handler);

bool isLogged(LogLevel level);
void logText(LogLevel level, const std::string& text);

/// The entrance to a library's log. The compiler's library has a copy of this code, but must use the runtime's log.
struct LogGate {
  bool (*isLogged)(LogLevel level);
  void (*logText)(LogLevel level, const std::string& text);
};

LogGate logGate();
/// Makes isLogged and logText ask `other` from now on. No thread may be logging meanwhile.
void forwardLogTo(LogGate other);

template <typename... Args>
void log(LogLevel level, fmt::format_string<Args...> format, Args&&... args) {
  if (isLogged(level)) logText(level, fmt::format(format, std::forward<Args>(args)...));
}

}  // namespace vmx
