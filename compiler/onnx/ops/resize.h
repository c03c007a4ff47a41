#pragma once

#include "compiler/onnx/node.h"

namespace vmx::compiler {

/// Lowers Resize, and Upsample, which is Resize as it was in opset 10.
Value resize(const Node& node);

}  // namespace vmx::compiler
