#include "compiler/ir/selection.h"

#include "compiler/ir/arithmetic.h"
#include "compiler/ir/constants.h"
#include "compiler/ir/views.h"

namespace vmx::compiler {
namespace {

Value leastOf(Graph& graph, DType dtype) { return fromElements(graph, {dtype, {}}, {rangeOf(dtype).min}); }
Value greatestOf(Graph& graph, DType dtype) { return fromElements(graph, {dtype, {}}, {rangeOf(dtype).max}); }

}  // namespace

Value scatter(Value x, int axis, Value positions, Value updates, ScalarOp combine) {
  return x.graph().add(op::Scatter{axis, combine}, {x, positions, updates}, x.type());
}

Value sortKeys(Value x) {
  Graph& graph = x.graph();
  if (x.dtype() == DType::U32 || x.dtype() == DType::U64) {
    const DType dtype = x.dtype() == DType::U32 ? DType::I32 : DType::I64;
    return bitcast(x, dtype) ^ leastOf(graph, dtype);
  }
  const DType dtype = bitsOf(x.dtype()) == 64 ? DType::I64 : DType::I32;
  if (!isFloat(x.dtype())) return cast(x, dtype);
  // A float is a sign and a magnitude, and magnitudes are ordered as their bits are.
  const Value wide = cast(x, accumulatorOf(x.dtype()));
  const Value bits = bitcast(wide, dtype);
  return where(isNan(wide), greatestOf(graph, dtype), where(bits < 0, leastOf(graph, dtype) - bits, bits));
}

Value leastPositions(Value keys, Dim count) {
  if (count == 1) {
    const int last = keys.rank() - 1;
    const Value isLeast = equal(keys, reduce(ScalarOp::Min, keys, {last}, true));
    return reduce(ScalarOp::Min, where(isLeast, iota(keys.graph(), keys.shape(), last), kMaxElements), {last}, true);
  }
  const int last = keys.rank() - 1;
  return keys.graph().add(op::Sort{}, {unsqueeze(keys, {last})}, {DType::I64, replaced(keys.shape(), last, count)});
}

Value rowOrder(Value keys) { return keys.graph().add(op::Sort{}, {swapLastAxes(keys)}, {DType::I64, {keys.size(0)}}); }

Value truePositions(Value mask, Dim count) { return mask.graph().add(op::Compact{}, {mask}, {DType::I64, {count}}); }

Value suppress(Value scores, Value eligible, const std::array<Edges, 2>& edges, Value threshold, Dim limit) {
  Graph& graph = scores.graph();
  const Value keys = where(eligible, ~sortKeys(scores), greatestOf(graph, DType::I32));
  return graph.add(op::Nms{}, {keys, threshold, edges[0].low, edges[0].high, edges[1].low, edges[1].high},
                   {DType::I64, replaced(scores.shape(), 2, 1 + limit)});
}

}  // namespace vmx::compiler
