#pragma once

#include "compiler/ir/graph.h"

namespace vmx::compiler {

/// Whether the op multiplies a matrix by constant weights, which no pass has arranged for a back end yet.
inline bool isProjection(const Op& op) {
  const auto* product = op.as<op::MatMul>();
  return product != nullptr && !product->isArranged() && !op.isStatic && op.result().rank() == 2 &&
         op.operands[1].op().isStatic;
}

}  // namespace vmx::compiler
