#pragma once

#include "compiler/onnx/node.h"

namespace vmx::compiler {

/// The position of each element of x in a constant vector of keys, or their number if it is not among them. NaN equals
/// NaN, and the last of equal keys counts.
Value positionsAmong(const Node& node, Value keys, Value x);

}  // namespace vmx::compiler
