// A view costs nothing while it is read along memory. Read across, it is a gather, which only a nest of its own turns
// into transposes of whole squares. So a transposed operand is stored first where an epilogue reads it, or where it
// meets one that is not transposed.

#include <algorithm>
#include <ranges>
#include <unordered_set>

#include "compiler/ir/arithmetic.h"
#include "compiler/ir/rewrite.h"
#include "compiler/ir/views.h"
#include "compiler/kernel/fusion.h"
#include "compiler/shape/proof.h"
#include "compiler/target/selection.h"

namespace vmx::compiler {
namespace {

/// A row or a stride that is shorter than this is read well enough.
constexpr int64_t kShortestTransposed = 8;

bool readsAcross(Value value) {
  if (value.rank() < 2 || !value.op().is<op::Reindex, op::Reshape>() ||
      provablyLess(value.size(-1), kShortestTransposed)) {
    return false;
  }
  const int last = value.rank() - 1;
  Index at = axesOf(value);
  for (; value.op().is<op::Reindex, op::Reshape>(); value = value.operand(0)) at = sourceIndex(value.op(), at);
  const Dim offset = flatten(at, value.shape());
  const std::optional<Linear> alongRow = linearIn(offset, last);
  if (!alongRow || provablyLess(alongRow->stride, kShortestTransposed)) return false;
  return std::ranges::any_of(axesFrom(0, last), [&](int axis) {
    const std::optional<Linear> along = linearIn(offset, axis);
    return along && along->stride == 1;
  });
}

/// Whether each element of a row is looked up by itself, so that no order of the loops reads along memory.
bool gathersRows(Value value) {
  const auto* gather = value.madeBy<op::Gather>();
  return gather != nullptr && value.rank() > 0 &&
         std::ranges::none_of(gather->index, [&](Dim at) { return (at.indices() & indexBit(value.rank() - 1)) != 0; });
}

/// Whether the value is as large as it seems, and no view. It is then computed or read along its rows.
bool readsAlong(Value value) {
  const Op& op = value.op();
  if (gathersRows(value) || (op.is<op::Map>() && std::ranges::any_of(op.operands, gathersRows))) return false;
  return !op.is<op::Reindex, op::Reshape>() && !op.isStatic;
}

Value storedInOwnOrder(Value view) { return map(ScalarOp::Copy, {view}); }

}  // namespace

void transposeOnce(Graph& graph) {
  const Groups groups(graph);
  std::unordered_set<const Value*> chosen;  // operands, by their place in their op
  std::vector<const Op*> maps;
  forEachOp(graph.body(), [&](const Op& op) {
    if (op.is<op::Map>() && !op.isStatic && !isMap(op.result(), ScalarOp::Copy)) maps.push_back(&op);
  });
  std::unordered_set<const Op*> boundToRows;  // the ops that are computed along their rows, whatever they read
  for (const Op* op : maps | std::views::reverse) {
    const Group* group = groups.of(*op);
    const bool isEpilogue = group != nullptr && !group->chains[0].head->is<op::Reduce, op::Scan>();
    const bool isBound = isEpilogue || boundToRows.contains(op);
    const bool hasRival = std::ranges::any_of(op->operands, readsAlong);
    for (const Value& operand : op->operands) {
      if (group != nullptr && groups.of(operand.op()) == group) continue;
      if (isBound) boundToRows.insert(&operand.op());
      if ((isBound || hasRival) && readsAcross(operand)) chosen.insert(&operand);
    }
  }
  if (chosen.empty()) return;
  Rewriter::run(graph, [&](const Op& old, Value rebuilt, const Rewriter& rewriter) {
    if (std::ranges::none_of(old.operands, [&](const Value& operand) { return chosen.contains(&operand); }))
      return Value();
    std::vector<Value> operands;
    for (const Value& operand : old.operands) {
      operands.push_back(chosen.contains(&operand) ? storedInOwnOrder(rewriter(operand)) : rewriter(operand));
    }
    return graph.add(old.attributes, operands, rebuilt.type());
  });
}

}  // namespace vmx::compiler
