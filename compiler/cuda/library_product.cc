#include <bit>

#include "compiler/cuda/product.h"
#include "compiler/cuda/rewriting.h"
#include "format/cuda_abi.h"

namespace vmx::compiler::cuda {
namespace {

/// A call of the library splits the graph of launches around it, which a smaller product would not repay.
constexpr int64_t kFewestProducts = int64_t{1} << 30;
constexpr int64_t kShortestSide = 64;

/// An offset that is linear in a product's loop variables.
struct Strides {
  Dim first;
  Dim batch;
  Dim row;
  Dim column;
  Dim depth;
};

std::optional<Strides> stridesOf(Dim offset, const Product& product) {
  Shape strides;
  for (int loop = 0; loop <= product.depthPosition(); ++loop) {
    const std::optional<Linear> linear = linearIn(offset, loop);
    if (!linear || linear->stride.indices() != 0) return std::nullopt;
    offset = linear->base;
    strides.push_back(linear->stride);
  }
  Dim batch = 0;
  Dim inner = 1;
  for (int loop = product.rowPosition(); loop-- > 0; inner = inner * product.batch[loop]) {
    if (inner == 1) batch = strides[loop];
    if (product.batch[loop] != 1 && strides[loop] != batch * inner) return std::nullopt;
  }
  return Strides{offset, batch, strides[product.rowPosition()], strides[product.columnPosition()], strides.back()};
}

std::optional<Strides> stridesOf(Expr load, const Product& product) {
  if (load->kind != ExprKind::Load || !load->operands.empty()) return std::nullopt;
  return stridesOf(load->dims[0], product);
}

/// Whether it is the sum, as it is or in the operands' dtype.
bool isSum(Expr node, const Product& product) {
  if (isApplied(node, ScalarOp::Cast) && node->dtype == product.left->dtype) node = node->operands[0];
  return node->kind == ExprKind::Result;
}

GemmCall::Operand operandAt(int buffer, DType dtype, const Strides& strides) {
  return {buffer, strides.first * bytesOf(dtype)};
}

/// The bias, if there is one. None for any other tail.
std::optional<std::vector<GemmCall::Operand>> tailOf(const Product& product) {
  Expr value = product.store.value;
  if (isSum(value, product)) return std::vector<GemmCall::Operand>();
  for (int side = 0; isApplied(value, ScalarOp::Add) && side < 2; ++side) {
    const std::optional<Strides> bias = stridesOf(value->operands[side], product);
    if (isSum(value->operands[1 - side], product) && bias && bias->column == 1 && bias->row == 0 && bias->batch == 0) {
      return std::vector{operandAt(value->operands[side]->slot, value->dtype, *bias)};
    }
  }
  return std::nullopt;
}

}  // namespace

std::optional<Stage> libraryStage(const Product& product, const StageContext& context) {
  if (product.rows.size() != 1) return std::nullopt;
  const std::optional<Strides> a = stridesOf(product.left, product);
  const std::optional<Strides> b = stridesOf(product.right, product);
  const std::optional<Strides> c = stridesOf(product.store.offset, product);
  const auto tail = tailOf(product);
  if (!a || !b || !c || !tail || a->depth != 1 || c->column != 1 || (b->depth != 1 && b->column != 1))
    return std::nullopt;

  const Dim rows = product.rows[0];
  const Dim batch = elementCount(product.batch);
  const bool isTransposed = b->column != 1;
  const Dim pitch = isTransposed ? b->column : b->depth;
  Dim isWanted = isAtMost(kFewestProducts, batch * rows * product.columns * product.depth);
  isWanted = both(isWanted, isAtMost(kShortestSide, min(rows, min(product.columns, product.depth))));
  // The library takes no matrix whose rows overlap or run backwards.
  isWanted = both(isWanted, both(isAtMost(product.depth, a->row), isAtMost(0, min(a->batch, b->batch))));
  isWanted = both(isWanted, isAtMost(isTransposed ? product.depth : product.columns, pitch));
  if (isWanted == 0) return std::nullopt;

  const DType operands = product.left->dtype;
  const DType results = product.store.value->dtype;
  GemmCall call = {
      .operands = {operandAt(product.left->slot, operands, *a), operandAt(product.right->slot, operands, *b),
                   operandAt(product.store.buffer, results, *c)},
      .shape = {rows, product.columns, product.depth, batch, a->row, pitch, c->row, a->batch, b->batch, c->batch,
                isTransposed ? 1 : 0, static_cast<int64_t>(operands), static_cast<int64_t>(results),
                context.precision != Precision::Fp32 ? 1 : 0},
      .done = context.scope.newSymbol({.origin = "the library's answer", .range = {0, 1}})};
  VMX_ASSERT(call.shape.size() == kGemmIntegers);
  call.operands.insert(call.operands.end(), tail->begin(), tail->end());
  return Stage{"library", {.items = isWanted}, call};
}

}  // namespace vmx::compiler::cuda
