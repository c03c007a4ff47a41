// Finds the static values that other ops use, and computes them together. A broadcast or a formula is left
// as it is, since kernels get it for free and storing it would only take room; what it is made from is folded instead.

#include <algorithm>
#include <unordered_set>

#include "compiler/ir/constants.h"
#include "compiler/ir/rewrite.h"
#include "compiler/passes/passes.h"

namespace vmx::compiler {
namespace {

std::vector<Value> valuesToFold(const Graph& graph, int64_t maxElements) {
  std::vector<Value> pending;
  std::unordered_set<Value> packed;  // kernels read these from memory, whatever they are made from
  forEachOp(graph.body(), [&](const Op& op) {
    if (op.isStatic) return;
    if (op.is<op::PackedMatMul, op::PackedConv>()) packed.insert(op.operands[1]);
    pending.insert(pending.end(), op.operands.begin(), op.operands.end());
    for (const Region& region : op.regions) pending.insert(pending.end(), region.results.begin(), region.results.end());
  });

  std::vector<Value> folded;
  std::unordered_set<Value> seen;
  for (size_t i = 0; i < pending.size(); ++i) {
    const Value value = pending[i];
    const Op& op = value.op();
    if (!op.isStatic || op.is<op::Constant, op::Formula>() || !seen.insert(value).second) continue;
    const int64_t count = value.count().constant();
    const bool repeats = op.is<op::Reindex>() && count > value.operand(0).count().constant();
    if ((repeats && !packed.contains(value)) || count > maxElements || op.types.size() != 1) {
      pending.insert(pending.end(), op.operands.begin(), op.operands.end());
    } else {
      folded.push_back(value);
    }
  }
  return folded;
}

double bytesIn(Value value) { return static_cast<double>(value.count().constant()) * bytesOf(value.dtype()); }

void fold(Graph& graph, const std::vector<Value>& values) {
  const std::vector<Blob> blobs = graph.evaluate(values);
  std::unordered_map<Value, Blob> folded;
  for (size_t i = 0; i < values.size(); ++i) folded[values[i]] = blobs[i];

  Rewriter::run(graph, [&](const Op& old, Value rebuilt, const Rewriter&) {
    const auto known = folded.find(old.result());
    return known != folded.end() ? constant(graph, rebuilt.type(), known->second) : Value();
  });
}

}  // namespace

// Large models go in batches, so that what one was computed from is freed before the next.
void foldConstants(Graph& graph, int64_t maxElements) {
  constexpr double kSmallestBatchBytes = 512 << 20;
  constexpr int kMostBatches = 8;
  double batchBytes = kSmallestBatchBytes;
  for (bool isDone = false; !isDone;) {
    std::vector<Value> values = valuesToFold(graph, maxElements);
    if (values.empty()) return;
    std::vector<double> totals;
    for (const Value value : values) totals.push_back((totals.empty() ? 0 : totals.back()) + bytesIn(value));
    batchBytes = std::max(batchBytes, totals.back() / kMostBatches);
    const size_t count = std::ranges::lower_bound(totals, batchBytes) - totals.begin() + 1;
    isDone = count >= values.size();
    if (!isDone) values.resize(count);
    fold(graph, values);
  }
}

}  // namespace vmx::compiler
