#pragma once

#include "compiler/onnx/node.h"

namespace vmx::compiler {

/// Contracts the operands from left to right, each pair as one matrix product.
Value einsum(const Node& node);

}  // namespace vmx::compiler
