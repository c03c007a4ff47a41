// An attention sink is spelled as a softmax over the scores and one more column, which is then cut off again. The
// concat and the slice would keep the softmax from fusing with its matmuls.

#include "compiler/cpu/passes/passes.h"
#include "compiler/ir/rewrite.h"
#include "compiler/ir/views.h"

namespace vmx::compiler {
namespace {

struct SinkColumn {
  Value scores;
  Value sink;
  Dim firstScore;  // among all columns
};

std::optional<SinkColumn> sinkColumnOf(Value all) {
  const int last = all.rank() - 1;
  if (const auto* concat = all.madeBy<op::Concat>(); concat != nullptr && concat->axis == last) {
    if (all.op().operands.size() != 2) return std::nullopt;
    for (const int side : {1, 0}) {
      if (all.operand(side).size(last) == 1) {
        return SinkColumn{all.operand(1 - side), pick(all.operand(side), last, 0), 1 - side};
      }
    }
  }
  const auto* padding = all.madeBy<op::Pad>();
  if (padding == nullptr || padding->index != axesOf(all)) return std::nullopt;
  const Value scores = all.operand(0);
  if (all.shape() != replaced(scores.shape(), last, scores.size(last) + 1) ||
      padding->inside != isLess(axesOf(all).back(), scores.size(last))) {
    return std::nullopt;
  }
  return SinkColumn{scores, pick(all.operand(1), last, scores.size(last)), 0};
}

/// Whether the op is a view of just the scores' columns of a softmax with a sink column.
bool dropsSink(const Op& op) {
  if (!op.is<op::Reindex>() || !op.operands[0].op().is<op::Softmax>()) return false;
  const Value all = op.operands[0].operand(0);
  return all.op().is<op::Concat, op::Pad>() && op.result().rank() > 0 && op.result().size(-1) + 1 == all.size(-1);
}

}  // namespace

void findSinks(Graph& graph) {
  bool hasWork = false;
  forEachOp(graph.body(), [&](const Op& op) { hasWork = hasWork || dropsSink(op); });
  if (!hasWork) return;
  Rewriter::run(graph, [&](const Op&, Value view, const Rewriter&) {
    if (!dropsSink(view.op())) return Value();
    const std::optional<SinkColumn> column = sinkColumnOf(view.operand(0).operand(0));
    Index index = view.madeBy<op::Reindex>()->index;
    if (!column || index.back() != axesOf(view).back() + column->firstScore) return Value();
    index.back() = axesOf(view).back();
    graph.setOrigins(view.operand(0).op().origins);
    const Value weights = graph.add(op::Softmax{}, {column->scores, column->sink}, column->scores.type());
    return reindex(weights, view.shape(), index);
  });
}

}  // namespace vmx::compiler
