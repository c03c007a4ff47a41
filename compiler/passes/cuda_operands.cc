// Gives the products with constant weights the operands that tensor cores read best: weights that run along the depth,
// and 16 bits where the model or the precision has no more. Constant folding computes the new weights.

#include "compiler/ir/arithmetic.h"
#include "compiler/ir/rewrite.h"
#include "compiler/ir/views.h"
#include "compiler/passes/passes.h"
#include "compiler/passes/projection.h"

namespace vmx::compiler {
namespace {

/// The cast goes before any views, where it joins the kernel that makes the elements.
Value narrowed(Value value, DType dtype) {
  const Op& op = value.op();
  if (isMap(value, ScalarOp::Cast) && value.operand(0).dtype() == dtype) return value.operand(0);
  if (dtype == value.dtype() || !onlyMoves(op)) return cast(value, dtype);
  std::vector<Value> operands;
  for (const Value operand : op.operands) operands.push_back(narrowed(operand, dtype));
  return value.graph().add(op.attributes, operands, {dtype, value.shape()});
}

DType operandTypeOf(Value product) {
  const DType source = sourceTypeOf(product.operand(0));
  if ((source == DType::F16 || source == DType::BF16) && source == sourceTypeOf(product.operand(1))) return source;
  const Precision precision = product.graph().precision;
  return precision == Precision::F16 ? DType::F16 : precision == Precision::Bf16 ? DType::BF16 : DType::F32;
}

}  // namespace

void arrangeCudaOperands(Graph& graph) {
  Rewriter::run(graph, [&](const Op&, Value product, const Rewriter&) {
    const Op& op = product.op();
    const bool isConv = op.is<op::Conv>() && !op.isStatic && op.operands[1].op().isStatic;
    if (!isConv && !isProjection(op)) return Value();
    const DType dtype = operandTypeOf(product);
    const Value left = narrowed(op.operands[0], dtype);
    const Value weights = narrowed(op.operands[1], dtype);
    if (isConv) return graph.add(op.attributes, {left, weights}, product.type());
    return graph.add(op::MatMul{.transposed = true}, {left, swapLastAxes(weights)}, product.type());
  });
}

}  // namespace vmx::compiler
