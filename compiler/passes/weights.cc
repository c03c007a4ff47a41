// Passes over products by constant matrices. They only describe the new weights; constant folding computes them.

#include <algorithm>

#include "compiler/ir/constants.h"
#include "compiler/ir/rewrite.h"
#include "compiler/ir/views.h"
#include "compiler/passes/passes.h"
#include "compiler/passes/projection.h"

namespace vmx::compiler {
namespace {

/// Whether the value reaches a product of two activations through a few light ops, as a query, key or value does.
bool feedsAttention(Value value, const Users& users, int depth = 0) {
  constexpr int kDeepestSearch = 10;
  return std::ranges::any_of(users.of(value), [&](const Op* user) {
    if (user->is<op::MatMul>()) return !isProjection(*user);
    return depth < kDeepestSearch && user->is<op::Map, op::Reshape, op::Reindex, op::Concat>() &&
           feedsAttention(user->result(), users, depth + 1);
  });
}

}  // namespace

/// Projections of one input become one product, of which each takes its columns. Their tails move to the readers of
/// those columns, which costs nothing in attention, since it copies its operands anyway; so only its are merged.
void mergeProjections(Graph& graph) {
  const Users users(graph);
  std::unordered_map<const Op*, std::vector<const Op*>> siblingsOf;
  const std::function<void(const Region&)> search = [&](const Region& region) {
    std::unordered_map<Value, std::vector<const Op*>> byInput;
    for (const auto& op : region.ops) {
      if (isProjection(*op) && feedsAttention(op->result(), users)) byInput[op->operands[0]].push_back(op.get());
      std::ranges::for_each(op->regions, search);
    }
    for (const auto& [input, siblings] : byInput) {
      for (const Op* op : siblings) siblingsOf[op] = siblings;
    }
  };
  search(graph.body());

  Rewriter::run(graph, [&](const Op& old, Value rebuilt, const Rewriter& rewriter) {
    const auto siblings = siblingsOf.find(&old);
    if (siblings == siblingsOf.end() || siblings->second.size() < 2) return Value();
    std::vector<Value> weights;
    std::vector<const Origin*> origins;
    Dim start = 0;
    Dim columns = 0;
    for (const Op* sibling : siblings->second) {
      if (sibling == &old) start = columns;
      weights.push_back(rewriter(sibling->operands[1]));
      origins.insert(origins.end(), sibling->origins.begin(), sibling->origins.end());
      columns = columns + weights.back().size(1);
    }
    graph.setOrigins(origins);
    // Every sibling builds this, and the graph keeps one.
    const Value merged = graph.add(op::MatMul{}, {rewriter(old.operands[0]), concat(weights, 1)},
                                   {DType::F32, {rebuilt.size(0), columns}});
    graph.setOrigins(old.origins);
    return slice(merged, 1, start, rebuilt.size(1));
  });
}

void packWeights(Graph& graph) {
  Rewriter::run(graph, [&](const Op&, Value product, const Rewriter&) {
    if (!isProjection(product.op())) return Value();
    const Value weights = product.operand(1);
    const Value panels = pad(
        weights, {ceilDiv(weights.size(1), op::kPanelWidth), weights.size(0), op::kPanelWidth},
        [](const Index& at) { return Index{at[1], at[0] * op::kPanelWidth + at[2]}; }, scalar(graph, DType::F32, 0));
    return graph.add(op::MatMul{.packed = true}, {product.operand(0), panels}, product.type());
  });
}

}  // namespace vmx::compiler
