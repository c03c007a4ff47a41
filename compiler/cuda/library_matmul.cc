#include <bit>

#include "compiler/cuda/matmul.h"
#include "compiler/cuda/rewriting.h"
#include "format/cuda_abi.h"

namespace vmx::compiler::cuda {
namespace {

/// A call of the library splits the graph of launches around it, which a smaller matmul would not repay.
constexpr int64_t kFewestProducts = int64_t{1} << 30;
constexpr int64_t kShortestSide = 64;

/// An offset that is linear in a matmul's loop variables.
struct Strides {
  Dim first;
  Dim batch;
  Dim row;
  Dim column;
  Dim depth;
};

std::optional<Strides> stridesOf(Dim offset, const MatMul& matmul) {
  Shape strides;
  for (int loop = 0; loop <= matmul.depthPosition(); ++loop) {
    const std::optional<Linear> linear = linearIn(offset, loop);
    if (!linear || linear->stride.indices() != 0) return std::nullopt;
    offset = linear->base;
    strides.push_back(linear->stride);
  }
  Dim batch = 0;
  Dim inner = 1;
  for (int loop = matmul.rowPosition(); loop-- > 0; inner = inner * matmul.batch[loop]) {
    if (inner == 1) batch = strides[loop];
    if (matmul.batch[loop] != 1 && strides[loop] != batch * inner) return std::nullopt;
  }
  return Strides{offset, batch, strides[matmul.rowPosition()], strides[matmul.columnPosition()], strides.back()};
}

std::optional<Strides> stridesOf(Expr load, const MatMul& matmul) {
  if (load->kind != ExprKind::Load || !load->operands.empty()) return std::nullopt;
  return stridesOf(load->dims[0], matmul);
}

/// Whether it is the sum, as it is or in the operands' dtype.
bool isSum(Expr node, const MatMul& matmul) {
  if (isApplied(node, ScalarOp::Cast) && node->dtype == matmul.left->dtype) node = node->operands[0];
  return node->kind == ExprKind::Result;
}

GemmCall::Operand operandAt(int buffer, DType dtype, const Strides& strides) {
  return {buffer, strides.first * bytesOf(dtype)};
}

/// The bias, if there is one. None for any other epilogue.
std::optional<std::vector<GemmCall::Operand>> tailOf(const MatMul& matmul) {
  Expr value = matmul.store.value;
  if (isSum(value, matmul)) return std::vector<GemmCall::Operand>();
  for (int side = 0; isApplied(value, ScalarOp::Add) && side < 2; ++side) {
    const std::optional<Strides> bias = stridesOf(value->operands[side], matmul);
    if (isSum(value->operands[1 - side], matmul) && bias && bias->column == 1 && bias->row == 0 && bias->batch == 0) {
      return std::vector{operandAt(value->operands[side]->slot, value->dtype, *bias)};
    }
  }
  return std::nullopt;
}

}  // namespace

std::optional<Stage> libraryStage(const MatMul& matmul, const StageContext& context) {
  if (matmul.rows.size() != 1) return std::nullopt;
  const std::optional<Strides> a = stridesOf(matmul.left, matmul);
  const std::optional<Strides> b = stridesOf(matmul.right, matmul);
  const std::optional<Strides> c = stridesOf(matmul.store.offset, matmul);
  const auto tail = tailOf(matmul);
  if (!a || !b || !c || !tail || a->depth != 1 || c->column != 1 || (b->depth != 1 && b->column != 1))
    return std::nullopt;

  const Dim rows = matmul.rows[0];
  const Dim batch = elementCount(matmul.batch);
  const bool isTransposed = b->column != 1;
  const Dim pitch = isTransposed ? b->column : b->depth;
  Dim isWanted = isAtMost(kFewestProducts, batch * rows * matmul.columns * matmul.depth);
  isWanted = both(isWanted, isAtMost(kShortestSide, min(rows, min(matmul.columns, matmul.depth))));
  // The library takes no matrix whose rows overlap or run backwards.
  isWanted = both(isWanted, both(isAtMost(matmul.depth, a->row), isAtMost(0, min(a->batch, b->batch))));
  isWanted = both(isWanted, isAtMost(isTransposed ? matmul.depth : matmul.columns, pitch));
  if (isWanted == 0) return std::nullopt;

  const DType operands = matmul.left->dtype;
  const DType results = matmul.store.value->dtype;
  GemmCall call = {.operands = {operandAt(matmul.left->slot, operands, *a), operandAt(matmul.right->slot, operands, *b),
                                operandAt(matmul.store.buffer, results, *c)},
                   .shape = {rows, matmul.columns, matmul.depth, batch, a->row, pitch, c->row, a->batch, b->batch,
                             c->batch, isTransposed ? 1 : 0, static_cast<int64_t>(operands),
                             static_cast<int64_t>(results), context.precision != Precision::Fp32 ? 1 : 0},
                   .done = context.scope.newSymbol({.origin = "the library's answer", .range = {0, 1}})};
  VMX_ASSERT(call.shape.size() == kGemmIntegers);
  call.operands.insert(call.operands.end(), tail->begin(), tail->end());
  return Stage{"library", {.items = isWanted}, call};
}

}  // namespace vmx::compiler::cuda
