#pragma once

#include <map>
#include <string>
#include <vector>

#include "tools/run/array.h"

namespace vmx::tools {

/// Reads the values of --input, by the names of the function's inputs and of the signature's initializers.
std::map<std::string, Array> readInputs(const vmx_function_info& function, const vmx_signature& signature,
                                        const std::vector<std::string>& arguments);

std::vector<View> viewsOf(const std::vector<Array>& arrays);

}  // namespace vmx::tools
