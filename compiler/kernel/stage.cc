#include "compiler/kernel/stage.h"

namespace vmx::compiler {
namespace {

int flopsOf(ScalarOp op) {
  if (op == ScalarOp::Div || op == ScalarOp::Sqrt) return 8;
  return op == ScalarOp::Pow || (op >= ScalarOp::Exp && op <= ScalarOp::Gelu) ? 32 : 2;
}

}  // namespace

std::vector<Dim> integersOf(const KernelSpec& spec, const Stage& stage) {
  std::vector<Dim> integers = symbolsOf(spec);
  for (const Dim size : stage.sizes) collectSymbols(size, integers);
  for (const Dim size : stage.sizes) {
    if (!size.isConstant() && size.kind() != DimKind::Symbol) integers.push_back(size);
  }
  return integers;
}

LaunchPlan costOf(Expr expr, const Shape& loops) {
  Shape reduced;
  forEachNode(expr, [&](Expr node) {
    if (node->kind == ExprKind::Reduce) reduced = node->dims;
  });
  auto timesEvaluated = [&](Expr node) {
    Dim times = 1;
    for (size_t k = 0; k < loops.size(); ++k) times = times * (node->uses(static_cast<int>(k)) ? loops[k] : 1);
    for (size_t k = 0; k < reduced.size(); ++k) {
      if (node->kind == ExprKind::Reduce || node->uses(position::kReduction + static_cast<int>(k))) {
        times = times * reduced[k];
      }
    }
    return times;
  };
  LaunchPlan cost = {.bytes = elementCount(loops) * bytesOf(expr->dtype)};
  forEachNode(expr, [&](Expr node) {
    if (node->kind == ExprKind::Load) cost.bytes = cost.bytes + timesEvaluated(node) * bytesOf(node->dtype);
    if (node->kind == ExprKind::Apply || node->kind == ExprKind::Reduce) {
      cost.flops = cost.flops + timesEvaluated(node) * flopsOf(node->op);
    }
  });
  return cost;
}

LaunchPlan costOf(const AttentionSpec& attention) {
  const Dim heads = elementCount(attention.batch);
  const Dim length = attention.depth + attention.width;
  return {.flops = heads * attention.queries * attention.keys * length * 2,
          .bytes = heads * (attention.queries + attention.keys) * length * sizeof(float)};
}

LaunchPlan costOf(const ScatterSpec& scatter) {
  LaunchPlan cost = costOf(scatter.position, scatter.loops);
  cost.bytes = cost.bytes + elementCount(scatter.loops) * bytesOf(scatter.store.value->dtype) * 2;
  return cost;
}

LaunchPlan costOf(const ForestSpec& forest) {
  // A tree takes about as long as this many vectorised flops.
  constexpr int64_t kFlopsOfTree = 400;
  return {.flops = forest.rows * elementCount(forest.trees) * kFlopsOfTree,
          .bytes = forest.rows *
                   (forest.columns * bytesOf(forest.keyType) + forest.trees[0] * forest.width * bytesOf(DType::F64))};
}

}  // namespace vmx::compiler
