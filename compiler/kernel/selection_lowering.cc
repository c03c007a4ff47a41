#include "compiler/kernel/selection_lowering.h"

namespace vmx::compiler {
namespace {

/// The offset in `result` of the row that the leading loop variables name.
Dim rowOffsetOf(Value result) { return flatten(replaced(axesOf(result), result.rank() - 1, 0), result.shape()); }

ScatterSpec scatterSpec(const Op& op, ElementReader& reader) {
  const auto [axis, combine] = *op.as<op::Scatter>();
  const Value result = op.result();
  const Index at = axesOf(op.operands[2]);
  const Dim position = op.graph->scope().index(position::kGathered, result.size(axis));
  const Dim offset = flatten(replaced(at, axis, position), result.shape());
  Expr value = reader.read(op.operands[2], at);
  if (combine != ScalarOp::Select) {
    value = reader.pool().apply(combine, {reader.pool().load(0, result.dtype(), offset), value});
  }
  return {op.operands[2].shape(), axis, result.size(axis), reader.read(op.operands[1], at), {0, offset, value}};
}

SortSpec sortSpec(const Op& op, ElementReader& reader) {
  const Value keys = op.operands[0];
  return {.rows = slice(keys.shape(), 0, -2),
          .digits = keys.size(-2),
          .length = keys.size(-1),
          .wanted = op.result().size(-1),
          .key = reader.read(keys, axesOf(keys)),
          .rowOffset = rowOffsetOf(op.result())};
}

CompactSpec compactSpec(const Op& op, ElementReader& reader) {
  const Value mask = op.operands[0];
  return {mask.count(), op.result().count(), reader.read(mask, axesOf(mask))};
}

NmsSpec suppressSpec(const Op& op, ElementReader& reader) {
  const Value keys = op.operands[0];
  const Index at = axesOf(keys);
  auto edge = [&](int number) { return reader.read(op.operands[2 + number], {at[0], at[2]}); };
  return {.rows = slice(keys.shape(), 0, 2),
          .length = keys.size(2),
          .limit = op.result().size(2) - 1,
          .key = reader.read(keys, at),
          .threshold = reader.read(op.operands[1], {}),
          .low0 = edge(0),
          .high0 = edge(1),
          .low1 = edge(2),
          .high1 = edge(3),
          .rowOffset = rowOffsetOf(op.result())};
}

ForestSpec forestSpec(const Op& op, ElementReader& reader) {
  const Value keys = op.operands[0];
  const Value values = op.operands[3];
  return {.rows = keys.size(0),
          .columns = keys.size(1),
          .trees = slice(op.operands[2].shape(), 0, 3),
          .nodes = op.operands[1].size(0) - values.size(0),
          .leaves = values.size(0),
          .width = values.size(1),
          .combine = op.as<op::Forest>()->combine,
          .keyType = keys.dtype(),
          .keysBuffer = reader.bufferOf(keys),
          .nodesBuffer = reader.bufferOf(op.operands[1]),
          .rootsBuffer = reader.bufferOf(op.operands[2]),
          .valuesBuffer = reader.bufferOf(values)};
}

}  // namespace

Launch lowerSelection(const Op& op, const Fusion& fusion, ExprPool& pool) {
  ElementReader reader(fusion, pool, {op.result()});
  reader.note(op);
  if (op.is<op::Scatter>()) return reader.take(scatterSpec(op, reader));
  if (op.is<op::Sort>()) return reader.take(sortSpec(op, reader));
  if (op.is<op::Compact>()) return reader.take(compactSpec(op, reader));
  if (op.is<op::Forest>()) return reader.take(forestSpec(op, reader));
  VMX_ASSERT(op.is<op::Nms>());
  return reader.take(suppressSpec(op, reader));
}

}  // namespace vmx::compiler
