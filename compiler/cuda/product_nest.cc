// A product as a nest: each thread adds up its own results.

#include "compiler/cuda/nests.h"
#include "compiler/cuda/rewriting.h"
#include "compiler/ir/ops.h"

namespace vmx::compiler::cuda {

std::vector<Stage> planStages(const MatMulSpec& product, const StageContext& context) {
  ExprPool& pool = context.pool;
  const Shape loops = join(product.batch, Shape{product.rows, product.columns});
  const Dim row = context.scope.index(product.rowPosition(), product.rows);
  const Dim column = context.scope.index(product.columnPosition(), product.columns);
  const Dim depth = context.scope.index(position::kReduction, product.depth);
  Expr left = pool.load(product.leftBuffer, DType::F32, product.leftOffset + row * product.leftStride + depth);
  const Dim inPanels =
      (floorDiv(column, op::kPanelWidth) * product.depth + depth) * op::kPanelWidth + floorMod(column, op::kPanelWidth);
  Expr right = product.right != nullptr ? withIndex(product.right, product.depthPosition(), depth, pool)
                                        : pool.load(product.packedBuffer, DType::F32, inPanels);
  Expr sum = pool.reduce(ScalarOp::Add, {product.depth}, pool.apply(ScalarOp::Mul, {left, right}));
  Store store = product.store;
  store.value = withResult(store.value, sum, pool);
  return {pointwiseStage({loops, store})};
}

}  // namespace vmx::compiler::cuda
