#pragma once

#include <string>
#include <vector>

#include "tools/run/array.h"

namespace vmx::tools {

/// Reads the values of --input into the function's order. An input that was not given has the dtype None.
std::vector<Array> readInputs(const vmx_function_info& function, const std::vector<std::string>& arguments);

std::vector<View> viewsOf(const std::vector<Array>& arrays);

}  // namespace vmx::tools
