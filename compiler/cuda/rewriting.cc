#include "compiler/cuda/rewriting.h"

#include <algorithm>
#include <unordered_map>

#include "compiler/cuda/intrinsics.h"
#include "compiler/shape/proof.h"

namespace vmx::compiler::cuda {

std::vector<Expr> unguardedNodes(Expr root, ExprKind kind) {
  std::vector<Expr> found;
  std::unordered_set<Expr> seen;
  const std::function<void(Expr)> search = [&](Expr node) {
    if (!seen.insert(node).second) return;
    for (Expr operand : std::span(node->operands).subspan(node->kind == ExprKind::Guard ? 1 : 0)) search(operand);
    if (node->kind == kind) found.push_back(node);
  };
  search(root);
  return found;
}

Expr withIndex(Expr root, int position, Dim index, ExprPool& pool) {
  std::unordered_map<Expr, Expr> rebuilt;
  const std::function<Expr(Expr)> visit = [&](Expr old) {
    if (!old->uses(position)) return old;
    if (const auto known = rebuilt.find(old); known != rebuilt.end()) return known->second;
    ExprNode node = *old;
    for (Dim& dim : node.dims) dim = substituteIndex(dim, position, index);
    for (Expr& operand : node.operands) operand = visit(operand);
    return rebuilt[old] = pool.intern(std::move(node));
  };
  return visit(root);
}

Store withIndices(const Store& store, const Index& indices, ExprPool& pool) {
  auto change = [&](Dim dim) { return substituteIndices(dim, indices); };
  return {store.buffer, change(store.offset), pool.mapDims(store.value, change)};
}

Expr withResult(Expr root, Expr result, ExprPool& pool) {
  return pool.rewrite(root, [&](Expr node) { return node->kind == ExprKind::Result ? result : node; });
}

Expr withoutRowBuffer(Expr root, ExprPool& pool) {
  // A Remember comes just before the Reduce that holds it, since only one lies within each.
  Expr latest = nullptr;
  std::unordered_map<Expr, Expr> rememberedBy;
  return pool.rewrite(root, [&](Expr node) {
    switch (node->kind) {
      case ExprKind::Remember: return latest = node->operands[0];
      case ExprKind::Reduce: rememberedBy.emplace(node, latest); return node;
      case ExprKind::Recall:
        return withIndex(rememberedBy.at(node->operands[0]), position::kReduction, node->dims[0], pool);
      default: return node;
    }
  });
}

std::optional<Dim> offsetOfVector(Dim offset, int position, Dim extent, int lanes, ShapeScope& scope) {
  constexpr int kLane = position::kTemporary + 1;
  const Dim place = scope.index(position::kTemporary, ceilDiv(extent, lanes)) * lanes + scope.index(kLane, lanes);
  const std::optional<Linear> linear = linearIn(substituteIndex(offset, position, place), kLane);
  return linear && linear->stride == 1 ? std::optional(linear->base) : std::nullopt;
}

int lanesAlong(Expr root, int position) {
  int widest = bytesOf(root->dtype);
  forEachNode(root, [&](Expr node) {
    if (node->kind == ExprKind::Load && node->dims[0].uses(position)) {
      widest = std::max<int>(widest, bytesOf(node->dtype));
    }
  });
  return kVectorBytes / widest;
}

int lanesDividing(Dim extent, int lanes) {
  auto fails = [&] {
    const Dim rest = floorMod(extent, lanes);
    return provablyLess(extent, lanes) || (rest.isConstant() && rest != 0);
  };
  while (lanes > 1 && fails()) lanes /= 2;
  return lanes;
}

}  // namespace vmx::compiler::cuda
