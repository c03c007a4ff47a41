// Passes that finish what selection has begun with bfloat16, once the layouts and the groups of ops are known.

#include <algorithm>
#include <ranges>
#include <unordered_set>

#include "compiler/cpu/passes/passes.h"
#include "compiler/ir/arithmetic.h"
#include "compiler/ir/rewrite.h"
#include "compiler/kernel/groups.h"
#include "compiler/passes/projection.h"
#include "compiler/shape/proof.h"
#include "compiler/target/packing.h"

namespace vmx::compiler {
namespace {

/// The operands whose elements an op only moves.
std::span<const Value> movedBy(const Op& op) {
  const bool moves = op.is<op::Reshape, op::Reindex, op::Pad, op::Concat, op::Gather>();
  return std::span(op.operands).first(!moves ? 0 : op.is<op::Gather>() ? 1 : op.operands.size());
}

bool isRounding(const Op& op) {
  return op.is<op::Map>() && isMap(op.result(), ScalarOp::Cast) && op.result().dtype() == DType::BF16;
}

/// Finds the values on the way to a convolution's image of bfloat16 that all their readers can take as that.
class ImageFinder {
 public:
  explicit ImageFinder(const Graph& graph) {
    std::vector<const Op*> ops;
    forEachOp(graph.body(), [&](const Op& op) { ops.push_back(&op); });
    for (const Op* op : ops | std::views::reverse) visit(*op);
  }

  bool isNarrow(Value value) const { return wanted_.contains(value) && !neededWide_.contains(value); }
  bool isEmpty() const { return wanted_.empty(); }

 private:
  void visit(const Op& op) {
    if (op.is<op::PackedConv>() && op.operands[0].dtype() == DType::BF16) wanted_.insert(op.operands[0]);
    if (isRounding(op) && wanted_.contains(op.result())) wanted_.insert(op.operands[0]);
    if (op.is<op::Map>()) return;
    const std::span<const Value> moved = movedBy(op);
    if (!moved.empty() && isNarrow(op.result())) return wanted_.insert(moved.begin(), moved.end());
    // A window would widen each element many times.
    const bool isPlainView = op.is<op::Reshape, op::Reindex>() && !neededWide_.contains(op.result()) &&
                             provablyAtMost(op.result().count(), op.operands[0].count());
    if (isPlainView) return;
    forEachUse(op, [&](Value value) {
      if (value.dtype() != DType::BF16) neededWide_.insert(value);
    });
  }

  std::unordered_set<Value> wanted_;
  std::unordered_set<Value> neededWide_;
};

/// Like narrowed, but it adds no view of its own where the elements are not bfloat16 yet.
Value asBrainFloats(Value x) {
  return sourceTypeOf(x) == DType::BF16 ? narrowed(x, DType::BF16) : cast(x, DType::BF16);
}

}  // namespace

void keepBrainFloats(Graph& graph) {
  const ImageFinder images(graph);
  if (images.isEmpty()) return;
  const Groups groups(graph);
  Rewriter::run(graph, [&](const Op& old, Value rebuilt, const Rewriter& rewriter) {
    const Value value = old.result();
    if (isRounding(old) && old.operands[0].dtype() == DType::F32) return asBrainFloats(rewriter(old.operands[0]));
    if (old.isStatic || value.dtype() != DType::F32 || !images.isNarrow(value)) return Value();
    if (old.is<op::Reshape, op::Reindex>()) return Value();  // its readers look through it
    if (const size_t moved = movedBy(old).size(); moved != 0) {
      std::vector<Value> operands;
      for (const Value operand : old.operands) {
        operands.push_back(operands.size() < moved ? asBrainFloats(rewriter(operand)) : rewriter(operand));
      }
      return cast(graph.add(old.attributes, operands, {DType::BF16, value.shape()}), DType::F32);
    }
    const Group* group = groups.of(old);
    const bool isConvolved = group != nullptr && group->chains[0].head->is<op::PackedConv, op::Reduce>();
    return isConvolved ? cast(cast(rebuilt, DType::BF16), DType::F32) : Value();
  });
  foldConstants(graph, kMaxElements);
}

void roundLoneMatMuls(Graph& graph) {
  auto isRounded = [](const Op& op) { return op.is<op::MatMul>() && op.as<op::MatMul>()->declared == DType::BF16; };
  std::vector<const Op*> matmuls;
  forEachOp(graph.body(), [&](const Op& op) {
    if (isRounded(op)) matmuls.push_back(&op);
  });
  if (matmuls.empty()) return;
  const Groups groups(graph);
  auto isLone = [&](const Op* op) { return isRounded(*op) && !groups.of(*op)->isAttention(); };
  if (std::ranges::none_of(matmuls, isLone)) return;
  Rewriter::run(graph, [&](const Op& old, Value rebuilt, const Rewriter& rewriter) {
    if (!isLone(&old)) return Value();
    const Value left = narrowed(rewriter(old.operands[0]), DType::BF16);
    const Value right = rewriter(old.operands[1]);
    const Dim depth = roundUp(left.size(-1), 2);
    return graph.add(op::PackedMatMul{.bits = 16},
                     {paddedTo(left, replaced(left.shape(), left.rank() - 1, depth)),
                      paddedTo(right, replaced(right.shape(), right.rank() - 2, depth))},
                     rebuilt.type());
  });
  foldConstants(graph, kMaxElements);
}

}  // namespace vmx::compiler
