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

Value narrowed(Value value, DType dtype) {
  const Op& op = value.op();
  if (isMap(value, ScalarOp::Cast) && value.operand(0).dtype() == dtype) return value.operand(0);
  if (dtype == value.dtype() || !onlyMoves(op)) return cast(value, dtype);
  std::vector<Value> operands;
  for (const Value operand : op.operands) operands.push_back(narrowed(operand, dtype));
  return value.graph().add(op.attributes, operands, {dtype, value.shape()});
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
