// An output that is an input with some rows overwritten is a cache of a fixed size. The VM provides its memory with the
// input's elements already in it (op::Renew), mostly without copying them all, and the scatter writes there.

#include <unordered_set>

#include "compiler/ir/rewrite.h"
#include "compiler/ir/views.h"
#include "compiler/passes/passes.h"
#include "compiler/shape/proof.h"

namespace vmx::compiler {
namespace {

/// Smaller ranks are tables and states, which callers may well change between runs.
constexpr int kLeastRank = 3;

bool isView(Value value) { return value.op().is<op::Reshape, op::Reindex>(); }

/// Follows the element at `index` back through views.
Value behindViews(Value value, Index& index) {
  for (; isView(value); value = value.operand(0)) {
    const auto* view = value.madeBy<op::Reindex>();
    index = view != nullptr ? substituteIndices(view->index, index)
                            : reshapeIndex(index, value.shape(), value.operand(0).shape());
  }
  return value;
}

Value behindReshapes(Value value) {
  while (isView(value)) {
    const Value from = value.operand(0);
    const auto* view = value.madeBy<op::Reindex>();
    if (view != nullptr && (from.count() != value.count() ||
                            flatten(view->index, from.shape()) != flatten(axesOf(value), value.shape()))) {
      break;
    }
    value = from;
  }
  return value;
}

bool overwrites(Value value) {
  const auto* scatter = value.madeBy<op::Scatter>();
  return scatter != nullptr && scatter->combine == ScalarOp::Select;
}

bool isInputLike(Value value, Value output) {
  return value.op().is<op::Parameter>() && value.shape() == output.shape() && value.rank() >= kLeastRank;
}

/// ScatterND takes only leading axes, so exporters transpose the cache's axis to the front and back. This gives the
/// same as a scatter along that axis, or none if `output` is not of that form.
Value withoutTransposes(Value output, const Rewriter& rewriter) {
  const Index at = axesOf(output);
  Index inScatter = at;
  const Value result = behindViews(output, inScatter);
  if (!overwrites(result) || behindReshapes(output) == result) return {};
  Index inInput = inScatter;
  const Value input = behindViews(result.operand(0), inInput);
  const int along = result.madeBy<op::Scatter>()->axis;
  const Value updates = result.operand(2);
  const Dim moved = inScatter[along];
  if (!isInputLike(input, output) || inInput != at || moved.kind() != DimKind::Index ||
      replaced(updates.shape(), along, result.size(along)) != result.shape() ||
      (indicesOf(replaced(inScatter, along, 0)) & moved.indices()) != 0) {
    return {};
  }
  const auto axis = static_cast<int>(moved.node()->number);
  if (result.size(along) != output.size(axis)) return {};
  auto arranged = [&](Value x) {
    return reindex(rewriter(x), replaced(output.shape(), axis, updates.size(along)),
                   [&](const Index& place) { return replaced(inScatter, along, place[axis]); });
  };
  return output.graph().add(op::Scatter{axis}, {rewriter(input), arranged(result.operand(1)), arranged(updates)},
                            output.type());
}

std::vector<const Op*> outputsOf(const Graph& graph) {
  std::vector<const Op*> outputs;
  for (const auto& op : graph.body().ops) {
    if (op->is<op::Output>() && op->as<op::Output>()->rank == op->operands[0].rank()) outputs.push_back(op.get());
  }
  return outputs;
}

void dropTransposes(Graph& graph) {
  std::unordered_set<Value> views;
  for (const Op* output : outputsOf(graph)) {
    if (isView(output->operands[0])) views.insert(output->operands[0]);
  }
  Rewriter::run(graph, [&](const Op& old, Value, const Rewriter& rewriter) {
    if (!old.is<op::Reshape, op::Reindex>()) return Value();
    return views.contains(old.result()) ? withoutTransposes(old.result(), rewriter) : Value();
  });
}

/// Each position once, as far as their repeats are known.
Value withoutRepeats(Value positions) {
  Shape shape = positions.shape();
  for (int axis = 0; axis < positions.rank(); ++axis) {
    if ((varyingAxes(positions) & indexBit(axis)) == 0) shape[axis] = min(shape[axis], 1);
  }
  return reindex(positions, shape, [](const Index& at) { return at; });
}

}  // namespace

void renewCaches(Graph& graph) {
  if (!holdsAny<op::Scatter>(graph)) return;
  dropTransposes(graph);
  std::unordered_map<const Op*, op::Renew> byScatter;
  for (const Op* output : outputsOf(graph)) {
    const Value result = behindReshapes(output->operands[0]);
    if (!overwrites(result)) continue;
    const Value input = behindReshapes(result.operand(0));
    if (!isInputLike(input, output->operands[0])) continue;
    byScatter.try_emplace(&result.op(),
                          op::Renew{result.madeBy<op::Scatter>()->axis, input.madeBy<op::Parameter>()->number,
                                    output->as<op::Output>()->number});
  }
  if (byScatter.empty()) return;
  Rewriter::run(graph, [&](const Op& old, Value, const Rewriter& rewriter) {
    const auto renew = byScatter.find(&old);
    if (renew == byScatter.end()) return Value();
    const Value positions = rewriter(old.operands[1]);
    const Value memory = graph.add(renew->second, {withoutRepeats(positions)}, old.result().type());
    return graph.add(old.attributes, {memory, positions, rewriter(old.operands[2])}, memory.type());
  });
}

}  // namespace vmx::compiler
