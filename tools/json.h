#pragma once

#include <nlohmann/json.hpp>
#include <string>

namespace vmx::tools {

using Json = nlohmann::ordered_json;

/// In ASCII, so that no control character reaches a terminal. Bytes that are not UTF-8 become U+FFFD.
std::string textOf(const Json& json);
void printJson(const Json& json);

}  // namespace vmx::tools
