#pragma once

#include <fmt/core.h>

#include <optional>
#include <sstream>
#include <string>
#include <string_view>

// Reading ONNX's text syntax.
namespace vmx::compiler {

inline std::string_view withoutByteOrderMark(std::string_view text) {
  return text.substr(text.starts_with("\xEF\xBB\xBF") ? 3 : 0);
}

/// What is wrong, if `parse` fails by its status or by an exception. Long lines are cut, as the parser quotes the whole
/// line of a fault, which may be the whole model.
std::optional<std::string> complaintOf(const auto& parse) {
  try {
    const auto status = parse();
    if (status.IsOK()) return std::nullopt;
    std::string complaint;
    std::istringstream lines(status.ErrorMessage());
    for (std::string line; std::getline(lines, line);)
      complaint += fmt::format("{}{:.200}", complaint.empty() ? "" : "\n  ", line);
    return complaint;
  } catch (const std::exception& error) {
    return error.what();
  }
}

}  // namespace vmx::compiler
