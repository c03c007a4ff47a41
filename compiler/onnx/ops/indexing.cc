// Operators that pick elements by position.

#include <limits>

#include "compiler/onnx/operators.h"
#include "compiler/onnx/values/axis_list.h"

namespace vmx::compiler {
namespace {

/// A bound that may count from the back, held to [low, high]. No part overflows, whatever the bound is.
Dim clampedBound(Dim bound, Dim size, Dim low, Dim high) {
  return select(isLess(bound, 0), max(min(bound, 0) + size, low), min(max(bound, 0), high));
}

Value sliceAxis(const Node& node, Value x, int axis, Dim start, Dim end, Dim step) {
  node.require(isNot(isEqual(step, 0)), {"its step on axis {} is 0", axis});
  const Dim size = x.size(axis);
  step = clamp(step, -kMaxElements, kMaxElements);

  const Dim first = clampedBound(start, size, 0, size);
  const Dim count = ceilDiv(max(clampedBound(end, size, 0, size) - first, 0), max(step, 1));
  if (isLess(0, step) == 1) return slice(x, axis, first, count, step);

  // Exporters write the largest integer for "to the end" in both directions.
  const Dim toTheEnd = either(isEqual(end, std::numeric_limits<int64_t>::max()), isEqual(end, INT32_MAX));
  const Dim last = min(clampedBound(start, size, 0, size - 1), size - 1);
  const Dim stop = select(toTheEnd, -1, clampedBound(end, size, -1, size - 1));
  const Dim backCount = ceilDiv(max(last - stop, 0), max(-step, 1));
  const Dim forward = isLess(0, step);
  return slice(x, axis, select(forward, first, last), select(forward, count, backCount), step);
}

Value sliceOperator(const Node& node) {
  Value x = node.input(0);
  const Value startList = listOperand(node, "starts", 1);
  const Value endList = listOperand(node, "ends", 2);
  const Value axisList = listOperand(node, "axes", 3);
  const Value stepList = listOperand(node, "steps", 4);
  if (!startList || !endList) node.fail("it lacks its starts or ends");
  const Value counted = endList.count().isConstant() ? endList : startList;
  const AxisList axes(node, axisList ? axisList : iota(node.graph(), counted.shape(), 0), x.rank());
  const Shape starts = axes.spread(startList, 0, "'starts'");
  const Shape ends = axes.spread(endList, kMaxElements, "'ends'");
  const Shape steps = stepList ? axes.spread(stepList, 1, "'steps'") : Shape(x.rank(), 1);
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (axes.has(axis) != 0) x = sliceAxis(node, x, axis, starts[axis], ends[axis], steps[axis]);
  }
  return x;
}

Value gatherOperator(const Node& node) {
  return take(node.input(0), node.input(1), node.axis(node.integer("axis"), node.input(0).rank()));
}

Value gatherElements(const Node& node) {
  const Value x = node.input(0);
  const Value indices = node.input(1);
  const int axis = node.axis(node.integer("axis"), x.rank());
  const Value positions = checkedPositionsIn(x, indices, axis);
  return gather(x, indices.shape(), axesOf(indices), {axis}, {positions});
}

Value gatherNd(const Node& node) {
  const Value x = node.input(0, 1);
  Value indices = node.input(1, 1);
  const int64_t batchRank = node.integer("batch_dims", 0);
  const Message failure("indices of shape {} do not fit data of shape {}", indices.shape(), x.shape());
  if (batchRank < 0 || batchRank >= indices.rank() || batchRank > x.rank()) node.fail(failure);
  const int batch = static_cast<int>(batchRank);
  node.require(isAtMost(indices.size(-1), x.rank() - batch), failure);
  const int depth = node.decide(indices.size(-1), x.rank() - batch + 1);
  const int end = batch + depth;
  indices = conform(indices, join(slice(x.shape(), 0, batch), slice(indices.shape(), batch)), "'indices'");

  const int outer = indices.rank() - 1;
  const Shape shape = join(slice(indices.shape(), 0, outer), slice(x.shape(), end));
  const Index at = node.graph().scope().indices(shape);
  std::vector<Value> positions;
  for (int axis = batch; axis < end; ++axis) {
    const Value along = checkedPositions(pick(indices, outer, axis - batch), x.size(axis));
    positions.push_back(reindex(along, shape, slice(at, 0, outer)));
  }
  return gather(x, shape, join(join(slice(at, 0, batch), Index(depth)), slice(at, outer)), axesFrom(batch, end),
                positions);
}

}  // namespace

std::vector<Operator> indexingOperators() {
  return {
      {"Gather", gatherOperator},
      {"GatherElements", gatherElements},
      {"GatherND", gatherNd},
      {"Slice", sliceOperator},
  };
}

}  // namespace vmx::compiler
