#pragma once

#include <string_view>

namespace vmx::compiler {

/// The object file that precompile/main.cc made for a processor while VMX was built.
std::string_view precompiledMicrokernels(std::string_view processor);

}  // namespace vmx::compiler
