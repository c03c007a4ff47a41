#pragma once

#include "compiler/onnx/operators.h"

namespace vmx::compiler {

Results groupQueryAttention(const Node& node);

}  // namespace vmx::compiler
