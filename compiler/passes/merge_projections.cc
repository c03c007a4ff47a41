// Projections of one input become one matmul, of which each takes its columns. Their epilogues move to the readers of
// those columns. That costs nothing in attention, which copies its operands anyway, so only its projections are merged.
// The pass describes the new weights, and constant folding computes them.

#include <algorithm>

#include "compiler/ir/quantized.h"
#include "compiler/ir/rewrite.h"
#include "compiler/ir/views.h"
#include "compiler/passes/passes.h"
#include "compiler/passes/projection.h"

namespace vmx::compiler {
namespace {

/// Whether the value reaches a matmul of two activations through a few light ops, as a query, key or value does.
bool feedsAttention(Value value, const Users& users, int depth = 0) {
  constexpr int kDeepestSearch = 16;
  return std::ranges::any_of(users.of(value), [&](const Op* user) {
    if (user->is<op::MatMul>()) return !user->operands[1].op().isStatic;
    return depth < kDeepestSearch &&
           user->is<op::Map, op::Quantize, op::Dequantize, op::Reshape, op::Reindex, op::Concat, op::Append>() &&
           feedsAttention(user->result(), users, depth + 1);
  });
}

/// Of quantised weights, only those in blocks have a scale for each column whatever they are merged with.
bool canBeMerged(Value weights) { return !isEncoded(weights) || encodingOf(weights)->block != 0; }

bool areAlike(const Op* a, const Op* b) {
  auto formOf = [](const Op* op) {
    const Encoding encoding = encodingOf(op->operands[1]).value_or(Encoding());
    return std::tuple(encoding.block, encoding.codes ? encoding.codes.dtype() : DType::None,
                      static_cast<bool>(encoding.zero), static_cast<bool>(encoding.scale));
  };
  return sameAttributes(a->attributes, b->attributes) && formOf(a) == formOf(b);
}

Value sideBySide(const std::vector<Value>& weights) {
  if (!isEncoded(weights[0])) return concat(weights, 1);
  Encoding whole = *encodingOf(weights[0]);
  for (Value Encoding::* const part : {&Encoding::codes, &Encoding::zero, &Encoding::scale}) {
    std::vector<Value> parts;
    for (const Value each : weights) parts.push_back(*encodingOf(each).*part);
    if (whole.*part) whole.*part = concat(parts, 1);
  }
  return dequantize(whole);
}

}  // namespace

void mergeProjections(Graph& graph) {
  const Users users(graph);
  std::unordered_map<const Op*, std::vector<const Op*>> siblingsOf;
  const std::function<void(const Region&)> search = [&](const Region& region) {
    std::unordered_map<Value, std::vector<const Op*>> byInput;
    for (const auto& op : region.ops) {
      if (isProjection(*op) && canBeMerged(op->operands[1]) && feedsAttention(op->result(), users)) {
        std::vector<const Op*>& siblings = byInput[op->operands[0]];
        if (siblings.empty() || areAlike(siblings[0], op.get())) siblings.push_back(op.get());
      }
      std::ranges::for_each(op->regions, search);
    }
    for (const auto& [input, siblings] : byInput) {
      if (siblings.size() < 2) continue;
      for (const Op* op : siblings) siblingsOf[op] = siblings;
    }
  };
  search(graph.body());
  if (siblingsOf.empty()) return;

  Rewriter::run(graph, [&](const Op& old, Value rebuilt, const Rewriter& rewriter) {
    const auto siblings = siblingsOf.find(&old);
    if (siblings == siblingsOf.end()) return Value();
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
    const Value merged = graph.add(siblings->second[0]->attributes, {rewriter(old.operands[0]), sideBySide(weights)},
                                   {rebuilt.dtype(), {rebuilt.size(0), columns}});
    graph.setOrigins(old.origins);
    return slice(merged, 1, start, rebuilt.size(1));
  });
}

}  // namespace vmx::compiler
