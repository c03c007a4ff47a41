#include "compiler/kernel/attention_traits.h"

#include <algorithm>
#include <unordered_set>

namespace vmx::compiler {
namespace {

/// Whether `property(node, holds)` is true of `root`, where `holds(operand)` tells the same of an operand.
bool holdsFromBelow(Expr root, const std::function<bool(Expr, const std::function<bool(int)>&)>& property) {
  std::unordered_set<Expr> holding;
  forEachNode(root, [&](Expr node) {
    if (property(node, [&](int operand) { return holding.contains(node->operands[operand]); })) holding.insert(node);
  });
  return holding.contains(root);
}

/// Whether the product is only scaled, shifted, clamped or replaced, so that it cannot lift a hidden score.
bool cannotUnhide(Expr score, int keyPosition) {
  return holdsFromBelow(score, [&](Expr node, const auto& holds) {
    if (node->kind == ExprKind::Result || !node->uses(position::kResult)) return true;
    if (node->kind != ExprKind::Apply) return false;
    auto isFree = [&](int operand) { return !node->operands[operand]->uses(position::kResult); };
    auto isScale = [&](int operand) { return isFree(operand) && !node->operands[operand]->uses(keyPosition); };
    switch (node->op) {
      case ScalarOp::Add:
      case ScalarOp::Sub:
      case ScalarOp::Min:
      case ScalarOp::Max: return holds(0) && holds(1);
      case ScalarOp::Mul: return (holds(0) && isScale(1)) || (isScale(0) && holds(1));
      case ScalarOp::Div: return holds(0) && isScale(1);
      case ScalarOp::Select: return isFree(0) && holds(1) && holds(2);
      case ScalarOp::Tanh: return true;
      default: return false;
    }
  });
}

bool keepsZero(Expr weight) {
  return holdsFromBelow(weight, [](Expr node, const auto& holds) {
    if (node->kind == ExprKind::Literal) return node->bits == 0;
    if (node->kind != ExprKind::Apply) return node->kind == ExprKind::Result;
    switch (node->op) {
      case ScalarOp::Cast: return holds(0);
      case ScalarOp::Mul: return holds(0) || holds(1);
      case ScalarOp::Select: return holds(1) && holds(2);
      default: return false;
    }
  });
}

}  // namespace

int64_t headsSharingKeys(const AttentionSpec& attention, ShapeScope& scope, ExprPool& pool) {
  if (attention.batch.empty() || !attention.batch.back().isConstant()) return 1;
  const int64_t heads = attention.batch.back().constant();
  constexpr int64_t kLongestRun = 256;
  for (int64_t run = std::min(heads, kLongestRun); run > 1; --run) {
    if (heads % run != 0) continue;
    const Dim head = scope.index(position::kTemporary, heads / run) * run + scope.index(position::kTemporary + 1, run);
    auto isShared = [&](Expr expr) {
      auto split = [&](Dim dim) { return substituteIndex(dim, attention.queryPosition() - 1, head); };
      return !pool.mapDims(expr, split)->uses(position::kTemporary + 1);
    };
    if (isShared(attention.key) && isShared(attention.value)) return run;
  }
  return 1;
}

bool canSkipHiddenKeys(const AttentionSpec& attention) {
  bool hasMask = false;
  forEachNode(attention.score, [&](Expr node) {
    hasMask = hasMask || (node->uses(attention.keyPosition()) && !node->uses(position::kResult));
  });
  return hasMask && cannotUnhide(attention.score, attention.keyPosition()) && keepsZero(attention.weight);
}

}  // namespace vmx::compiler
