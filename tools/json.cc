#include "tools/json.h"

#include <fmt/core.h>

namespace vmx::tools {

void printJson(const Json& json) { fmt::print("{}\n", json.dump(2, ' ', false, Json::error_handler_t::replace)); }

}  // namespace vmx::tools
