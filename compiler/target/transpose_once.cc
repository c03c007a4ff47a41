// A view costs nothing while it is read along memory. Read across, it is a gather, which only a nest of its own turns
// into transposes of whole squares. So a transposed operand is stored first where an epilogue reads it, or where it is
// broadcast: attention's gathered position bias is both.

#include <algorithm>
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

Value storedInOwnOrder(Value view) { return map(ScalarOp::Copy, {view}); }

}  // namespace

void transposeOnce(Graph& graph) {
  const Groups groups(graph);
  std::unordered_set<const Value*> chosen;  // operands, by their place in their op
  forEachOp(graph.body(), [&](const Op& op) {
    if (!op.is<op::Map>() || op.isStatic) return;
    const Group* group = groups.of(op);
    const bool isEpilogue = group != nullptr && !group->chains[0].head->is<op::Reduce, op::Scan>();
    for (const Value& operand : op.operands) {
      if (isEpilogue && groups.of(operand.op()) != group && readsAcross(operand)) chosen.insert(&operand);
    }
  });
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
