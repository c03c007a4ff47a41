#pragma once

#include <fmt/core.h>

#include <cstdint>
#include <stdexcept>
#include <string>
#include <utility>

namespace vmx {

enum class ErrorKind : uint8_t {
  InvalidArgument,  // a wrong call, option or input
  InvalidModel,     // a damaged or self-contradictory model or executable
  Unsupported,      // valid, but past what VMX does or what this machine runs
  Io,
  OutOfMemory,
  Cancelled,
  OperatorFailed,  // a user's operator reported an error or broke its contract
};

/// A mistake that the user can mend. The message says what, where and how.
class UserError : public std::runtime_error {
 public:
  template <typename... Args>
  UserError(ErrorKind kind, fmt::format_string<Args...> format, Args&&... args)
      : std::runtime_error(fmt::format(format, std::forward<Args>(args)...)), kind_(kind) {}

  ErrorKind kind() const { return kind_; }

 private:
  ErrorKind kind_;
};

/// A bug in VMX.
class InternalError : public std::logic_error {
 public:
  template <typename... Args>
  explicit InternalError(fmt::format_string<Args...> format, Args&&... args)
      : std::logic_error("internal error (a bug in VMX): " + fmt::format(format, std::forward<Args>(args)...)) {}
};

}  // namespace vmx

/// States an invariant. It is checked in every build.
#define VMX_ASSERT(condition) \
  ((condition) ? void() : throw ::vmx::InternalError("{}:{}: {}", __FILE_NAME__, __LINE__, #condition))
