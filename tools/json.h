#pragma once

#include <nlohmann/json.hpp>

namespace vmx::tools {

using Json = nlohmann::ordered_json;

/// Writes to standard output. Bytes that are not UTF-8, which a model's names may hold, become U+FFFD.
void printJson(const Json& json);

}  // namespace vmx::tools
