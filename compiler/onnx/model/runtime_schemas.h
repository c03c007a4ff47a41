#pragma once

#include <string>
#include <string_view>

namespace onnx {
class OpSchema;
}

namespace vmx::compiler {

inline constexpr std::string_view kMicrosoftDomain = "com.microsoft";
inline constexpr std::string_view kMlDomain = "ai.onnx.ml";

/// The schema of an operator that ONNX Runtime runs and ONNX does not define, or null.
const onnx::OpSchema* findRuntimeSchema(const std::string& domain, const std::string& name);

}  // namespace vmx::compiler
