#include "tools/json.h"

#include <fmt/core.h>

namespace vmx::tools {

std::string textOf(const Json& json) {
  return json.dump(2, ' ', /*ensure_ascii=*/true, Json::error_handler_t::replace) + '\n';
}

void printJson(const Json& json) { fmt::print("{}", textOf(json)); }

}  // namespace vmx::tools
