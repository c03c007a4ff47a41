#pragma once

#include <nlohmann/json.hpp>
#include <string>

namespace vmx::tools {

using Json = nlohmann::ordered_json;

/// Bytes that are not UTF-8, which a model's names may hold, become U+FFFD.
std::string textOf(const Json& json);
void printJson(const Json& json);

}  // namespace vmx::tools
