#include "compiler/onnx/ops/heads.h"

#include "compiler/onnx/ops/floats.h"

namespace vmx::compiler {
namespace {

Value repeatHeads(const Node& node, Value x, Dim heads) {
  const Dim group = floorDiv(heads, x.size(1));
  node.require(isEqual(group * x.size(1), heads), {"{} heads cannot share {} keys or values", heads, x.size(1)});
  return reindex(x, replaced(x.shape(), 1, heads),
                 [&](const Index& at) { return replaced(at, 1, floorDiv(at[1], group)); });
}

}  // namespace

int64_t headCount(const Node& node, std::string_view attribute) {
  const int64_t heads = node.integer(attribute);
  if (heads < 1) node.fail({"'{}' is {}, but must be positive", attribute, heads});
  return heads;
}

Value inputOfRank(const Node& node, size_t number, int rank) {
  const Value x = node.input(number);
  if (x.rank() != rank) node.fail({"its input {} has shape {}, but needs rank {}", number, x.shape(), rank});
  return x;
}

void refuseInputsFrom(const Node& node, size_t first) {
  for (size_t number = first; number < node.inputs().size(); ++number) {
    if (node.hasInput(number)) node.refuse({"its input {}", number});
  }
}

Value splitHeads(const Node& node, Value x, Dim heads) {
  if (x.rank() != 3) node.fail({"a query, key or value has shape {}, but needs rank 3", x.shape()});
  const Dim features = floorDiv(x.size(2), heads);
  node.require(isEqual(features * heads, x.size(2)), {"{} features do not make {} heads", x.size(2), heads});
  return moveAxis(reshape(x, {x.size(0), x.size(1), heads, features}), 2, 1);
}

Value joinHeads(Value x) { return reshape(moveAxis(x, 1, 2), {x.size(0), x.size(2), x.size(1) * x.size(3)}); }

Value scoresOf(const Node& node, Value query, Value key) {
  key = conform(key, {query.size(0), key.size(1), key.size(2), query.size(3)}, "the key");
  const Value products = matmul(widened(query), swapLastAxes(repeatHeads(node, widened(key), query.size(1))));
  if (const double scale = node.real("scale"); scale != 0) return products * scale;
  return products * (1 / sqrt(fromSize(node.graph(), query.size(3), products.dtype())));
}

Value weighValues(const Node& node, Value weights, Value value, Value isHidden) {
  value = conform(value, {weights.size(0), value.size(1), weights.size(3), value.size(3)}, "the value");
  Value sums = matmul(weights, repeatHeads(node, widened(value), weights.size(1)));
  if (isHidden) sums = where(expandTo(isHidden, sums.shape()), 0, sums);
  return joinHeads(cast(sums, value.dtype()));
}

Value rotate(const Node& node, Value x, Value cosines, Value sines, bool interleaved) {
  const Dim pairs = cosines.size(2);
  node.require(isAtMost(2 * pairs, x.size(3)), {"{} features cannot be turned by {} angles", x.size(3), pairs});
  const Shape shape = replaced(x.shape(), 3, 2 * pairs);
  const Index at = node.graph().scope().indices(shape);
  const Dim isSecond = interleaved ? floorMod(at[3], 2) : floorDiv(at[3], pairs);
  const Dim distance = interleaved ? 1 : pairs;
  const Dim pair = interleaved ? floorDiv(at[3], 2) : at[3] - pairs * isSecond;
  auto spread = [&](Value table) {
    return reindex(expandTo(widened(table), {shape[0], shape[2], pairs}), shape, Index{at[0], at[2], pair});
  };
  const Value own = widened(reindex(x, shape, at));
  const Value other = widened(reindex(x, shape, replaced(at, 3, at[3] + distance * (1 - 2 * isSecond))));
  const Value second = tabulate(node.graph(), {DType::Bool, shape}, [&](const Index&) { return isLess(0, isSecond); });
  const Value turned = cast(own * spread(cosines) + where(second, other, -other) * spread(sines), x.dtype());
  return concat({turned, slice(x, 3, 2 * pairs, x.size(3) - 2 * pairs)}, 3);
}

Value rowsAt(Value table, Value positions) {
  positions = cast(positions, DType::I64);
  const Value rows = fromSize(table.graph(), table.size(0));
  positions = checked(positions, (positions >= 0) & (positions < rows),
                      "the position {} is outside the model's table of {} positions", {positions, rows});
  const Shape shape = join(positions.shape(), Shape{table.size(1)});
  const Index at = table.graph().scope().indices(shape);
  return gather(table, shape, {0, at.back()}, {0}, {reindex(positions, shape, slice(at, 0, -1))});
}

}  // namespace vmx::compiler
