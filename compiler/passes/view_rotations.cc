// A rotary embedding turns a vector by joining its negated second half to its first. Both halves are views of one
// tensor, so the whole is one view times a sign, which any kernel can compute as it reads.

#include "compiler/ir/arithmetic.h"
#include "compiler/ir/constants.h"
#include "compiler/ir/rewrite.h"
#include "compiler/ir/views.h"
#include "compiler/passes/passes.h"

namespace vmx::compiler {
namespace {

Value asView(Value whole) {
  const auto* concat = whole.madeBy<op::Concat>();
  if (concat == nullptr || whole.op().operands.size() != 2 || !isMap(whole.operand(0), ScalarOp::Neg)) return {};
  const Value first = whole.operand(0).operand(0);
  const Value second = whole.operand(1);
  const Dim half = first.size(concat->axis);
  if (!first.op().is<op::Reindex>() || !second.op().is<op::Reindex>() || first.operand(0) != second.operand(0) ||
      !half.isConstant() || second.size(concat->axis) != half || !isFloat(whole.dtype())) {
    return {};
  }
  const Index at = axesOf(whole);
  const Index within = replaced(at, concat->axis, floorMod(at[concat->axis], half));
  Index index = substituteIndices(first.madeBy<op::Reindex>()->index, within);
  const Index other = substituteIndices(second.madeBy<op::Reindex>()->index, within);
  for (size_t axis = 0; axis < index.size(); ++axis) {
    const Dim distance = other[axis] - index[axis];
    if (!distance.isConstant()) return {};
    index[axis] = index[axis] + distance * floorDiv(at[concat->axis], half);
  }
  const Value swapped = reindex(first.operand(0), whole.shape(), index);
  const Value isFirst = tabulate(whole.graph(), {DType::Bool, whole.shape()},
                                 [&](const Index& place) { return isLess(place[concat->axis], half); });
  return where(isFirst, -swapped, swapped);
}

}  // namespace

void viewRotations(Graph& graph) {
  if (!holdsAny<op::Concat>(graph)) return;
  Rewriter::run(graph, [](const Op&, Value rebuilt, const Rewriter&) { return asView(rebuilt); });
}

}  // namespace vmx::compiler
