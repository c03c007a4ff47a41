#pragma once

#include "compiler/onnx/node.h"

// The operators that pool each of many boxes of an image to one size.
namespace vmx::compiler {

Value roiAlign(const Node& node);
Value maxRoiPool(const Node& node);

}  // namespace vmx::compiler
