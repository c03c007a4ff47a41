// Passes over products by constant matrices. They only describe the new weights; constant folding computes them.

#include <algorithm>

#include "compiler/ir/arithmetic.h"
#include "compiler/ir/constants.h"
#include "compiler/ir/quantized.h"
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
    if (user->is<op::MatMul>()) return !user->operands[1].op().isStatic;
    return depth < kDeepestSearch && user->is<op::Map, op::Reshape, op::Reindex, op::Concat>() &&
           feedsAttention(user->result(), users, depth + 1);
  });
}

/// With 8 bits the codes lie evenly around 0. With 4 they span just a block's own range, which holds 0.
BlockWeights inBlocks(Value weights, int bits) {
  constexpr int64_t kBlock = 32;
  const Dim blocks = ceilDiv(weights.size(0), kBlock);
  auto source = [](const Index& at) { return Index{at[0] * kBlock + at[1], at[2]}; };
  const Value x = pad(weights, {blocks, kBlock, weights.size(1)}, source, scalar(weights.graph(), DType::F32, 0));
  const Value low = min(reduce(ScalarOp::Min, x, {1}, true), 0);
  const Value high = max(reduce(ScalarOp::Max, x, {1}, true), 0);
  const int top = (1 << bits) - 1;
  // The margin keeps a scale from being rounded down.
  const Value scales = cast((bits == 8 ? max(high, -low) / 127 : (high - low) / top) * (1 + 0x1p-8), DType::BF16);
  const Value steps = max(cast(scales, DType::F32), std::numeric_limits<float>::min());
  const Value zeros = bits == 8 ? fullLike(low, 128) : map(ScalarOp::Round, {-low / steps});
  const Value codes = cast(min(max(map(ScalarOp::Round, {x / steps}) + zeros, 0), top), DType::U8);
  return {bits, kBlock, reshape(codes, {blocks * kBlock, weights.size(1)}), pick(scales, 1, 0),
          bits == 8 ? Value() : cast(pick(zeros, 1, 0), DType::U8)};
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

/// Training leaves such numbers in the dead channels of convolutions, and they slow some CPUs a hundredfold.
void flushSubnormalWeights(Graph& graph) {
  bool hasWork = false;
  forEachOp(graph.body(), [&](const Op& op) { hasWork = hasWork || op.is<op::Conv>(); });
  if (!hasWork) return;
  Rewriter::run(graph, [&](const Op&, Value sums, const Rewriter&) {
    if (!sums.op().is<op::Conv>() || sums.dtype() != DType::F32 || !sums.operand(1).op().isStatic) return Value();
    const Value weights = sums.operand(1);
    const Value flushed = where(abs(weights) < std::numeric_limits<float>::min(), 0, weights);
    return graph.add(sums.op().attributes, {sums.operand(0), flushed}, sums.type());
  });
}

void packWeights(Graph& graph) {
  Rewriter::run(graph, [&](const Op&, Value product, const Rewriter&) {
    if (!isProjection(product.op())) return Value();
    const Value weights = product.operand(1);
    if (graph.weights == WeightFormat::Int8 || graph.weights == WeightFormat::Int4) {
      return blockProduct(product.operand(0), inBlocks(weights, graph.weights == WeightFormat::Int8 ? 8 : 4), true);
    }
    // narrowWeights would find the same, but only once all the weights had been widened in memory.
    const Value panels = cast(panelsOf(weights), sourceTypeOf(weights));
    return graph.add(op::MatMul{.packed = true}, {product.operand(0), panels}, product.type());
  });
}

}  // namespace vmx::compiler
