#include "compiler/passes/projection.h"

#include <algorithm>

#include "compiler/ir/arithmetic.h"
#include "compiler/ir/constants.h"

namespace vmx::compiler {

bool isProjection(const Op& op) {
  return op.is<op::MatMul>() && !op.isStatic && op.result().rank() == 2 && op.operands[1].op().isStatic;
}

bool onlyMoves(const Op& op) {
  return op.is<op::Reshape, op::Reindex>() || (op.isStatic && op.is<op::Pad, op::Concat>());
}

DType sourceTypeOf(Value value) {
  const Op& op = value.op();
  if (!onlyMoves(op)) {
    const DType from = isMap(value, ScalarOp::Cast) ? value.operand(0).dtype() : DType::None;
    return from == DType::F16 || from == DType::BF16 ? from : value.dtype();
  }
  const DType first = sourceTypeOf(op.operands[0]);
  const auto agrees = [&](Value part) { return uniformValueOf(part) == 0 || sourceTypeOf(part) == first; };
  return std::ranges::all_of(std::span(op.operands).subspan(1), agrees) ? first : value.dtype();
}

}  // namespace vmx::compiler
