#pragma once

#include <optional>
#include <string>

namespace vmx {

/// The value of an environment variable in lower case; empty if it is not set.
std::string wordInEnvironment(const char* variable);

/// Reads 1, true, on or yes, and 0, false, off or no. Nothing if the variable is not set or empty; any other value is
/// a UserError.
std::optional<bool> switchInEnvironment(const char* variable);

}  // namespace vmx
