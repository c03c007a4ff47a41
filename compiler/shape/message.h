#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "compiler/shape/shape.h"

namespace vmx::compiler {

/// An error's text, with sizes that are filled in when it is raised: parts[0], values[0], parts[1], ...
struct Message {
  std::vector<std::string> parts = {""};
  std::vector<Dim> values;

  Message() = default;

  /// Each `{}` takes the next argument: text, a Dim, a Shape or another Message. Text is never parsed.
  template <typename... Args>
  Message(const char* format, const Args&... args) {
    std::string_view rest = format;
    ((appendUpToField(rest), append(args)), ...);
    append(rest);
  }

  void append(std::string_view text) { parts.back() += text; }
  void append(const char* text) { parts.back() += text; }
  void append(Dim value);
  void append(const Shape& shape);
  void append(const Message& other);

  /// With expressions standing for their values.
  std::string toString() const;

  friend bool operator==(const Message&, const Message&) = default;

 private:
  void appendUpToField(std::string_view& format);
};

}  // namespace vmx::compiler
