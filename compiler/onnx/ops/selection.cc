// Operators that choose elements by their values, so that most of their results have sizes that depend on data.

#include "compiler/ir/selection.h"

#include "compiler/ir/control.h"
#include "compiler/ir/symbolic.h"
#include "compiler/onnx/operators.h"
#include "compiler/shape/proof.h"

namespace vmx::compiler {
namespace {

/// An int64 scalar that lies between 0 and `most`, as a size.
Dim readCount(const Node& node, Value count, Dim most) {
  if (count.op().isStatic || elementsAsSizes(count)) return max(node.elements(count)[0], 0);
  return readNumber(count, {0, std::min(intervalOf(most).max, kMaxElements)});
}

Value flattened(Value x) { return reshape(x, {x.count()}); }

/// The row-major offsets at which `mask` is true.
Value offsetsWhere(const Node& node, Value mask) {
  mask = flattened(mask);
  return truePositions(mask, readCount(node, sum(cast(mask, DType::I64), {0}, false), mask.count()));
}

/// One tensor of positions for each axis of `shape`.
std::vector<Value> positionsAt(Value offsets, const Shape& shape) {
  std::vector<Value> positions(shape.size());
  for (size_t axis = shape.size() - 1; axis > 0; --axis) {
    const Value size = fromSize(offsets.graph(), max(shape[axis], 1));
    const Value outer = offsets / size;
    positions[axis] = offsets - outer * size;
    offsets = outer;
  }
  positions[0] = offsets;
  return positions;
}

/// The slices of x at a vector of positions that are in range.
Value slicesAt(Value x, Value positions, int axis = 0) {
  const Shape shape = replaced(x.shape(), axis, positions.size(0));
  const Index at = x.graph().scope().indices(shape);
  return gather(x, shape, at, {axis}, {reindex(positions, shape, Index{at[axis]})});
}

Value stacked(std::vector<Value> vectors, int axis) {
  for (Value& vector : vectors) vector = unsqueeze(vector, {axis});
  return concat(std::move(vectors), axis);
}

Value nonZero(const Node& node) {
  const Value x = node.input(0);
  const Value offsets = offsetsWhere(node, cast(x, DType::Bool));
  if (x.rank() == 0) return full(node.graph(), {DType::I64, {0, offsets.size(0)}}, 0);
  return stacked(positionsAt(offsets, x.shape()), 0);
}

/// The shorter of the condition and the axis decides how far it looks.
Value compress(const Node& node) {
  const Value x = node.has("axis") ? node.input(0) : flattened(node.input(0));
  const int axis = node.axis(node.integer("axis", 0), x.rank());
  const Value condition = flattened(node.input(1));
  return slicesAt(x, offsetsWhere(node, slice(condition, 0, 0, min(condition.size(0), x.size(axis)))), axis);
}

Results topK(const Node& node) {
  const Value x = node.input(0);
  const int axis = node.axis(node.integer("axis"), x.rank());
  const Dim k = node.opset() < 10 ? node.integer("k") : node.elements(node.scalarInput(1))[0];
  node.require(isWithin(k, 0, x.size(axis) + 1), {"k is {}, but axis {} has size {}", k, axis, x.size(axis)});
  const int last = x.rank() - 1;
  const Value keys = sortKeys(moveAxis(x, axis, last));
  const Value best = leastPositions(node.integer("largest", 1) != 0 ? ~keys : keys, max(simplify(k), 0));
  const Value positions = moveAxis(best, last, axis);
  return {gather(x, positions.shape(), axesOf(positions), {axis}, {positions}), positions};
}

/// After a stable sort, equal slices form runs, and each run starts with its first occurrence.
Results unique(const Node& node) {
  if (node.holdsStrings(0)) node.refuse("sorting strings");
  Graph& graph = node.graph();
  const Value x = node.has("axis") ? node.input(0) : flattened(node.input(0));
  const int axis = node.axis(node.integer("axis", 0), x.rank());
  const Dim n = x.size(axis);
  const Value keys = sortKeys(reshape(moveAxis(x, axis, 0), {n, elementCount(replaced(x.shape(), axis, 1))}));
  const Value order = rowOrder(keys);
  const Value sorted = slicesAt(keys, order);
  const Value previous =
      reindex(sorted, sorted.shape(), [](const Index& at) { return Index{max(at[0] - 1, 0), at[1]}; });
  const Value differences = sum(cast(~equal(sorted, previous), DType::I64), {1}, false);
  const Value startsRun = (differences > 0) | equal(iota(graph, {n}, 0), 0);

  const Value starts = offsetsWhere(node, startsRun);
  const Dim runs = starts.size(0);
  const Value ends = pad(starts, {runs}, [](const Index& at) { return Index{at[0] + 1}; }, fromSize(graph, n));
  Value firsts = slicesAt(order, starts);
  Value counts = ends - starts;
  const Value runNumbers = scan(ScalarOp::Add, cast(startsRun, DType::I64), 0) - 1;
  Value inverse = scatter(fullLike(order, 0), 0, order, runNumbers);
  if (!node.flag("sorted")) {
    const Value byOccurrence = leastPositions(firsts, runs);
    firsts = slicesAt(firsts, byOccurrence);
    counts = slicesAt(counts, byOccurrence);
    inverse = slicesAt(scatter(fullLike(starts, 0), 0, byOccurrence, iota(graph, {runs}, 0)), inverse);
  }
  return {slicesAt(x, firsts, axis), firsts, inverse, counts};
}

/// A box is two corners, or a centre and two widths.
Edges edgesOf(Value boxes, int direction, bool centred) {
  const Value first = pick(boxes, 2, direction);
  const Value second = pick(boxes, 2, direction + 2);
  if (centred) return {first - second * 0.5, first + second * 0.5};
  return {min(first, second), max(first, second)};
}

Value nonMaxSuppression(const Node& node) {
  Graph& graph = node.graph();
  const Value scores = node.input(1);
  if (scores.rank() != 3) node.fail({"its scores have shape {}, but need rank 3", scores.shape()});
  const Value boxes = conform(node.input(0), {scores.size(0), scores.size(2), 4}, "'boxes'");
  const int64_t format = node.integer("center_point_box");
  if (format != 0 && format != 1) node.fail({"'center_point_box' is {}, but must be 0 or 1", format});
  auto isGiven = [&](size_t input) { return node.hasInput(input) && node.input(input).count() != 0; };
  const Dim limit = isGiven(2) ? clamp(node.elements(node.scalarInput(2))[0], 0, scores.size(2)) : 0;
  if (limit == 0) return full(graph, {DType::I64, {0, 3}}, 0);
  Value overlap = isGiven(3) ? node.scalarInput(3) : scalar(graph, DType::F32, 0);
  overlap = checked(overlap, (overlap >= 0) & (overlap <= 1), "'iou_threshold' must be between 0 and 1");
  const Value eligible = isGiven(4) ? scores > node.scalarInput(4) : scalar(graph, DType::Bool, 1);
  const Value kept =
      suppress(scores, eligible, {edgesOf(boxes, 0, format == 1), edgesOf(boxes, 1, format == 1)}, overlap, limit);

  // The limit is often far above what any class keeps, so only the places that some class fills are looked at.
  const Value counts = pick(kept, 2, 0);
  const Dim longest = readCount(node, max(reduce(ScalarOp::Max, counts, {0, 1}, false), 0), limit);
  const Shape places = replaced(scores.shape(), 2, longest);
  const Value isFilled = iota(graph, places, 2) < broadcastTo(unsqueeze(counts, {2}), places);
  const Dim total = readCount(node, sum(counts, {0, 1}, false), scores.count());
  const std::vector<Value> at = positionsAt(truePositions(flattened(isFilled), total), places);
  return stacked({at[0], at[1], gather(kept, {total}, Index(3), {0, 1, 2}, {at[0], at[1], at[2] + 1})}, 1);
}

}  // namespace

std::vector<Operator> selectionOperators() {
  return {
      {"Compress", compress}, {"NonMaxSuppression", nonMaxSuppression}, {"NonZero", nonZero}, {"TopK", topK},
      {"Unique", unique},
  };
}

}  // namespace vmx::compiler
