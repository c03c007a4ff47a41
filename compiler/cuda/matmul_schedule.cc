// Matmuls and convolutions. One that is bound by reading its weights, or too thin for tiles, is a nest with a
// reduction. Any other is tiled, unless it is large and plain and the library takes it.

#include "compiler/cuda/matmul.h"
#include "compiler/cuda/nests.h"
#include "compiler/cuda/rewriting.h"
#include "compiler/shape/proof.h"

namespace vmx::compiler::cuda {
namespace {

constexpr int64_t kMostRowsOfNest = 4;
constexpr int64_t kMostColumnsOfNest = 2;
constexpr int64_t kMostDepthOfNest = 8;

/// The products of a run of the depth, added up.
Expr termOf(const MatMul& matmul, int64_t run, Dim first, ExprPool& pool) {
  const bool hasScale = run > 1;
  auto factor = [&](Expr operand, int64_t step) {
    return pool.cast(withIndex(operand, matmul.depthPosition(), first + step, pool), matmul.sumType());
  };
  Expr sum = nullptr;
  for (int64_t step = 0; step < run; ++step) {
    Expr product = pool.apply(
        ScalarOp::Mul, {factor(matmul.left, step), factor(hasScale ? matmul.right->operands[0] : matmul.right, step)});
    sum = step == 0 ? product : pool.apply(ScalarOp::Add, {sum, product});
  }
  return hasScale ? pool.apply(ScalarOp::Mul, {sum, factor(matmul.right->operands[1], 0)}) : sum;
}

std::vector<Stage> nestStages(const MatMul& matmul, const StageContext& context) {
  ExprPool& pool = context.pool;
  const int64_t run = std::max<int64_t>(matmul.decodedRun, 1);
  const Dim runs = floorDiv(matmul.depth, run);
  Expr term = termOf(matmul, run, context.scope.index(position::kReduction, runs) * run, pool);
  NestSpec nest = {matmul.results(), matmul.store};
  nest.store.value = withResult(nest.store.value, pool.reduce(ScalarOp::Add, {runs}, term), pool);
  if (provablyAtMost(matmul.depth, kMostDepthOfNest) || runs == 1) return {pointwiseStage(nest)};
  if (matmul.decodedRun != 0) return sideBySideStages(nest, run, context);

  if (contiguousLoads(matmul.right, matmul.depthPosition()) > 0) {
    // With the rows innermost, neighbouring teams read the same weights, which then leave memory once.
    const int first = matmul.rowPosition();
    std::rotate(nest.loops.begin() + first, nest.loops.end() - 1, nest.loops.end());
    Index old = context.scope.indices(nest.loops);
    std::rotate(old.begin() + first, old.begin() + first + 1, old.end());
    nest.store = withIndices(nest.store, old, pool);
  }
  return reductionStages(nest, context);
}

std::vector<Stage> stagesOf(const MatMul& matmul, const StageContext& context) {
  if (elementCount(matmul.results()) == 0) return {};
  if (matmul.hasBytes()) return tiledStages(matmul, context);
  if (provablyAtMost(matmul.depth, kMostDepthOfNest) || provablyAtMost(matmul.columns, kMostColumnsOfNest)) {
    return nestStages(matmul, context);
  }
  std::vector<Stage> tiled = tiledStages(matmul, context);
  if (const std::vector<Stage> offer = libraryStages(matmul, context); !offer.empty()) {
    tiled = eitherOf(std::get<GemmCall>(offer[0].code).done, {offer.begin() + 1, offer.end()}, tiled);
    tiled.insert(tiled.begin(), offer[0]);
  }
  // An image is seldom that small, and is not worth more kernels.
  if (matmul.rows.size() > 1 && !isStatic(matmul.rows)) return tiled;
  return eitherOf(isLess(kMostRowsOfNest, elementCount(matmul.rows)), tiled, nestStages(matmul, context));
}

}  // namespace

std::vector<Stage> planStages(const MatMulSpec& matmul, const StageContext& context) {
  return stagesOf(matMulOf(matmul, context), context);
}

std::vector<Stage> planStages(const ConvSpec& conv, const StageContext& context) {
  return stagesOf(matMulOf(conv, context), context);
}

}  // namespace vmx::compiler::cuda
