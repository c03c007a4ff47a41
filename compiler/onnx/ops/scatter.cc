// Operators that write elements by position.

#include "compiler/ir/selection.h"
#include "compiler/onnx/operators.h"

namespace vmx::compiler {
namespace {

/// Each element's mean with its updates. That of integers is exact, and rounded down.
Value scatterMean(Value x, int axis, Value positions, Value updates) {
  const DType dtype = x.dtype();
  const DType wide = isFloat(dtype) ? DType::F64 : isSigned(dtype) ? DType::I64 : DType::U64;
  x = cast(x, wide);
  updates = cast(updates, wide);
  auto total = [&](Value own, Value added) { return scatter(own, axis, positions, added, ScalarOp::Add); };
  const Value counts = total(fullLike(x, 1), fullLike(updates, 1));
  if (isFloat(dtype)) return cast(total(x, updates) / counts, dtype);

  // The sum may not fit, so quotients and remainders are added up apart.
  const Value shares = gather(counts, updates.shape(), axesOf(updates), {axis}, {positions});
  const Value rest = total(x - x / counts * counts, updates - updates / shares * shares);
  const Value carry = rest / counts;
  return cast(total(x / counts, updates / shares) + carry - cast(rest < carry * counts, wide), dtype);
}

/// op::Scatter with the node's reduction.
Value scatterReducing(const Node& node, Value x, int axis, Value positions, Value updates) {
  const std::string name = node.has("reduction") ? node.text("reduction") : "none";
  const bool isBool = x.dtype() == DType::Bool;
  auto by = [&](ScalarOp combine) { return scatter(x, axis, positions, updates, combine); };
  if (name == "none") return by(ScalarOp::Select);
  if (name == "add") return by(isBool ? ScalarOp::Or : ScalarOp::Add);
  if (name == "mul") return by(isBool ? ScalarOp::And : ScalarOp::Mul);
  if (name == "max") return by(isBool ? ScalarOp::Or : ScalarOp::Max);
  if (name == "min") return by(isBool ? ScalarOp::And : ScalarOp::Min);
  if (name != "mean" || isBool) node.fail({"there is no reduction '{}' of {}", name, nameOf(x.dtype())});
  return scatterMean(x, axis, positions, updates);
}

Value scatterElements(const Node& node) {
  const Value x = node.input(0);
  const Value indices = node.input(1);
  const int axis = node.axis(node.integer("axis"), x.rank());
  const Value positions = checkedPositionsIn(x, indices, axis);
  const Value updates = conform(node.input(2), indices.shape(), "'updates'");
  return scatterReducing(node, x, axis, positions, updates);
}

/// The indexed axes are taken as one, and so are the others.
Value scatterNd(const Node& node) {
  const Value x = node.input(0);
  Value indices = node.input(1, 1);
  const int outer = indices.rank() - 1;
  const int depth = outer + x.rank() - node.input(2).rank();
  const Message failure("indices of shape {} and updates of shape {} do not fit data of shape {}", indices.shape(),
                        node.input(2).shape(), x.shape());
  if (depth < 0 || depth > x.rank()) node.fail(failure);
  node.require(isEqual(indices.size(-1), depth), failure);
  const Shape places = slice(indices.shape(), 0, outer);
  const Shape piece = slice(x.shape(), depth);
  const Value updates = conform(node.input(2), join(places, piece), "'updates'");

  Value rows = full(node.graph(), {DType::I64, places}, 0);
  for (int axis = 0; axis < depth; ++axis) {
    rows = rows * fromSize(node.graph(), x.size(axis)) + checkedPositions(pick(indices, outer, axis), x.size(axis));
  }
  const Shape flat = {elementCount(places), elementCount(piece)};
  const Value table = reshape(x, {elementCount(slice(x.shape(), 0, depth)), flat[1]});
  return reshape(
      scatterReducing(node, table, 0, broadcastTo(reshape(rows, {flat[0], 1}), flat), reshape(updates, flat)),
      x.shape());
}

Value tensorScatter(const Node& node) {
  const Value cache = node.input(0, 2);
  const int axis = node.axis(node.integer("axis"), cache.rank());
  if (axis == 0) node.fail("its axis may not be that of the batch");
  const std::string mode = node.text("mode");
  if (mode != "linear" && mode != "circular") node.fail({"its mode '{}' is unknown", mode});
  const Dim count = node.input(1, cache.rank()).size(axis);
  const Value update = conform(node.input(1), replaced(cache.shape(), axis, count), "'update'");
  node.require(isAtMost(count, cache.size(axis)), {"cannot write {} places into {}", count, cache.size(axis)});

  const Value length = fromSize(node.graph(), count);
  const Value capacity = fromSize(node.graph(), cache.size(axis));
  Value starts = node.hasInput(2) ? conform(node.input(2), {cache.size(0)}, "'write_indices'")
                                  : full(node.graph(), {DType::I64, {cache.size(0)}}, 0);
  if (mode == "circular") {
    const Value period = max(capacity, 1);
    starts = starts - starts / period * period;
    starts = where(starts < 0, starts + period, starts);
  } else {
    starts = checked(starts, (starts >= 0) & (starts <= capacity - length),
                     "cannot write {} places from index {} on into {}", {length, starts, capacity});
  }
  const Shape grid = {cache.size(0), count};
  Value positions = broadcastTo(unsqueeze(starts, {1}), grid) + iota(node.graph(), grid, 1);
  if (mode == "circular") positions = where(positions < capacity, positions, positions - capacity);
  positions = reindex(positions, update.shape(), [&](const Index& at) { return Index{at[0], at[axis]}; });
  return scatter(cache, axis, positions, update);
}

}  // namespace

std::vector<Operator> scatterOperators() {
  return {
      {"Scatter", scatterElements},
      {"ScatterElements", scatterElements},
      {"ScatterND", scatterNd},
      {"TensorScatter", tensorScatter},
  };
}

}  // namespace vmx::compiler
