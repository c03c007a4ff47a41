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

Store withIndices(const Store& store, const Index& indices, ExprPool& pool) {
  auto change = [&](Dim dim) { return substituteIndices(dim, indices); };
  return {store.buffer, change(store.offset), pool.mapDims(store.value, change)};
}

std::vector<Stage> nestStages(const MatMul& matmul, const StageContext& context) {
  ExprPool& pool = context.pool;
  const Dim step = context.scope.index(position::kReduction, matmul.depth);
  auto factor = [&](Expr operand) {
    return pool.cast(withIndex(operand, matmul.depthPosition(), step, pool), DType::F32);
  };
  Expr term = pool.apply(ScalarOp::Mul, {factor(matmul.left), factor(matmul.right)});
  NestSpec nest = {matmul.results(), matmul.store};
  nest.store.value = withResult(nest.store.value, pool.reduce(ScalarOp::Add, {matmul.depth}, term), pool);
  if (provablyAtMost(matmul.depth, kMostDepthOfNest)) return {pointwiseStage(nest)};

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
  if (provablyAtMost(matmul.depth, kMostDepthOfNest) || provablyAtMost(matmul.columns, kMostColumnsOfNest)) {
    return nestStages(matmul, context);
  }
  std::vector<Stage> tiled = tiledStages(matmul, context);
  if (const std::optional<Stage> offer = libraryStage(matmul, context)) {
    tiled = eitherOf(std::get<GemmCall>(offer->code).done, {}, tiled);
    tiled.insert(tiled.begin(), *offer);
  }
  // An image is seldom that small, and is not worth more kernels.
  if (matmul.rows.size() > 1 && !isStatic(matmul.rows)) return tiled;
  return eitherOf(isLess(kMostRowsOfNest, elementCount(matmul.rows)), tiled, nestStages(matmul, context));
}

}  // namespace

std::vector<Stage> planStages(const MatMulSpec& spec, const StageContext& context) {
  const Dim row = context.scope.index(spec.rowPosition(), spec.rows);
  const Dim step = context.scope.index(spec.depthPosition(), spec.depth);
  Expr left = context.pool.load(spec.leftBuffer, spec.right->dtype, spec.leftOffset + row * spec.leftStride + step);
  return stagesOf({spec.batch, {spec.rows}, spec.columns, spec.depth, left, spec.right, spec.store}, context);
}

/// The left matrix has a row for each window, and is never stored.
std::vector<Stage> planStages(const ConvSpec& conv, const StageContext& context) {
  ExprPool& pool = context.pool;
  MatMul matmul = {{conv.groups}, join(Shape{conv.batch}, conv.outputs), conv.features, conv.depth()};
  const Index at = context.scope.indices(join(matmul.results(), Shape{matmul.depth}));
  const Dim group = at[0];
  const Dim feature = at[matmul.columnPosition()];
  const Index tap = unflatten(at.back(), join(conv.taps, Shape{conv.channels}));

  Dim offset =
      conv.imageOffset + at[1] * conv.imageStrides[0] + (group * conv.channels + tap.back()) * conv.imageStrides.back();
  Dim inside = 1;
  for (int axis = 0; axis < conv.rank(); ++axis) {
    const Dim place = at[axis + 2] * conv.strides[axis] + tap[axis] * conv.dilations[axis] - conv.before[axis];
    offset = offset + place * conv.imageStrides[axis + 1];
    inside = both(inside, isWithin(place, 0, conv.sizes[axis]));
  }
  matmul.left = pool.load(conv.imageBuffer, conv.operandType, offset);
  if (inside != 1) {
    Expr zero = pool.intern({.kind = ExprKind::Literal, .dtype = conv.operandType});
    matmul.left = pool.intern(
        {.kind = ExprKind::Guard, .dtype = conv.operandType, .dims = {inside}, .operands = {matmul.left, zero}});
  }
  const Dim panel = group * conv.panels() + floorDiv(feature, conv.panelWidth);
  matmul.right = pool.load(conv.weightsBuffer, conv.operandType,
                           (panel * matmul.depth + at.back()) * conv.panelWidth + floorMod(feature, conv.panelWidth));
  matmul.store = withIndices(conv.store, join(slice(at, 1, matmul.columnPosition()), Index{group, feature}), pool);
  return stagesOf(matmul, context);
}

}  // namespace vmx::compiler::cuda
