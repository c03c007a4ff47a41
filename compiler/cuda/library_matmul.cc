// cuBLASLt adds a bias and a residual by itself. For any other epilogue, its sums go to the common memory, and a
// pointwise kernel takes them from there.

#include "compiler/cuda/matmul.h"
#include "compiler/cuda/nests.h"
#include "compiler/cuda/rewriting.h"
#include "format/cuda_abi.h"

namespace vmx::compiler::cuda {
namespace {

/// A call of the library splits the graph of launches around it, which a smaller matmul would not repay.
constexpr int64_t kFewestProducts = int64_t{1} << 30;
constexpr int64_t kShortestSide = 64;
/// By an H100's data sheet, a sum that goes to memory and back costs what the library's wider instructions save over
/// about this depth.
constexpr int64_t kShallowestWithEpilogue = 512;

/// An offset that is linear in a matmul's loop variables.
struct Strides {
  Dim first;
  Dim batch;
  Dim row;
  Dim column;
  Dim depth;

  bool liesLike(const Strides& other) const {
    return batch == other.batch && row == other.row && column == other.column;
  }
};

/// The one stride of loops that go through memory as a single loop would.
std::optional<Dim> mergedStride(const Shape& extents, const Shape& strides) {
  Dim merged = 0;
  Dim inner = 1;
  for (size_t loop = extents.size(); loop-- > 0; inner = inner * extents[loop]) {
    if (inner == 1) merged = strides[loop];
    if (extents[loop] != 1 && strides[loop] != merged * inner) return std::nullopt;
  }
  return merged;
}

std::optional<Strides> stridesOf(Dim offset, const MatMul& matmul) {
  Shape strides;
  for (int loop = 0; loop <= matmul.depthPosition(); ++loop) {
    const std::optional<Linear> linear = linearIn(offset, loop);
    if (!linear || linear->stride.indices() != 0) return std::nullopt;
    offset = linear->base;
    strides.push_back(linear->stride);
  }
  const std::optional<Dim> batch = mergedStride(matmul.batch, strides);
  const std::optional<Dim> row = mergedStride(matmul.rows, slice(strides, matmul.rowPosition()));
  if (!batch || !row) return std::nullopt;
  return Strides{offset, *batch, *row, strides[matmul.columnPosition()], strides.back()};
}

std::optional<Strides> stridesOf(Expr load, const MatMul& matmul) {
  if (load->kind != ExprKind::Load || !load->operands.empty()) return std::nullopt;
  return stridesOf(load->dims[0], matmul);
}

GemmCall::Operand operandAt(int buffer, DType dtype, const Strides& strides) {
  return {buffer, strides.first * bytesOf(dtype)};
}

/// What the library writes, and what it adds to that.
struct Destination {
  int buffer = 0;
  DType dtype = DType::F32;
  Strides strides;
  std::optional<GemmCall::Operand> bias;
  std::optional<GemmCall::Operand> addend;
};

/// Whether the library can compute `node`, whose other terms `to` then has.
bool takesTerms(Expr node, const MatMul& matmul, Destination& to) {
  if (isApplied(node, ScalarOp::Cast) && node->dtype == matmul.left->dtype) node = node->operands[0];
  if (node->kind == ExprKind::Result) return true;
  if (!isApplied(node, ScalarOp::Add)) return false;
  const int side = node->operands[0]->uses(position::kResult) ? 1 : 0;
  Expr term = node->operands[side];
  const std::optional<Strides> strides = stridesOf(term, matmul);
  if (!strides || term->dtype != to.dtype) return false;
  const bool isBias = strides->liesLike({.column = 1});
  std::optional<GemmCall::Operand>& place = isBias ? to.bias : to.addend;
  if (place || (!isBias && !strides->liesLike(to.strides))) return false;
  place = operandAt(term->slot, term->dtype, *strides);
  return takesTerms(node->operands[1 - side], matmul, to);
}

/// None if the library cannot do the whole epilogue.
std::optional<Destination> finalDestinationOf(const MatMul& matmul) {
  const DType dtype = matmul.store.value->dtype;
  const std::optional<Strides> strides = stridesOf(matmul.store.offset, matmul);
  if (!strides || strides->column != 1 || (dtype != DType::F32 && dtype != matmul.left->dtype)) return std::nullopt;
  Destination to = {matmul.store.buffer, dtype, *strides};
  return takesTerms(matmul.store.value, matmul, to) ? std::optional(to) : std::nullopt;
}

Stage epilogueStage(const MatMul& matmul, const StageContext& context) {
  const Shape results = matmul.results();
  Expr sum = context.pool.load(context.commonBuffer, DType::F32, flatten(context.scope.indices(results), results));
  NestSpec nest = {results, matmul.store};
  nest.store.value = withResult(nest.store.value, sum, context.pool);
  Stage stage = pointwiseStage(nest);
  stage.name = "epilogue";
  return stage;
}

}  // namespace

std::vector<Stage> libraryStages(const MatMul& matmul, const StageContext& context) {
  const std::optional<Strides> a = stridesOf(matmul.left, matmul);
  const std::optional<Strides> b = stridesOf(matmul.right, matmul);
  if (matmul.sumType() != DType::F32 || !a || !b || a->depth != 1 || (b->depth != 1 && b->column != 1)) return {};

  const Dim rows = elementCount(matmul.rows);
  const Dim batch = elementCount(matmul.batch);
  const bool isTransposed = b->column != 1;
  const Dim pitch = isTransposed ? b->column : b->depth;
  const std::optional<Destination> direct = finalDestinationOf(matmul);
  const Destination c =
      direct.value_or(Destination{context.commonBuffer, DType::F32, {0, rows * matmul.columns, matmul.columns, 1}});
  Dim isWanted = isAtMost(kFewestProducts, batch * rows * matmul.columns * matmul.depth);
  isWanted = both(isWanted, isAtMost(kShortestSide, min(rows, matmul.columns)));
  isWanted = both(isWanted, isAtMost(direct ? kShortestSide : kShallowestWithEpilogue, matmul.depth));
  // The library takes no matrix whose rows overlap or run backwards.
  isWanted = both(isWanted, both(isAtMost(matmul.depth, a->row), isAtMost(0, min(a->batch, b->batch))));
  isWanted = both(isWanted, isAtMost(isTransposed ? matmul.depth : matmul.columns, pitch));
  isWanted = both(isWanted, both(isAtMost(matmul.columns, c.strides.row), isAtMost(0, c.strides.batch)));
  if (isWanted == 0) return {};

  const DType operands = matmul.left->dtype;
  GemmCall call = {.operands = {operandAt(matmul.left->slot, operands, *a), operandAt(matmul.right->slot, operands, *b),
                                operandAt(c.buffer, c.dtype, c.strides)},
                   .shape = {rows, matmul.columns, matmul.depth, batch, a->row, pitch, c.strides.row, a->batch,
                             b->batch, c.strides.batch, isTransposed ? 1 : 0, static_cast<int64_t>(operands),
                             static_cast<int64_t>(c.dtype), matmul.operands ? 1 : 0, c.addend ? 1 : 0},
                   .done = context.scope.newSymbol({.origin = "the library's answer", .range = {0, 1}})};
  VMX_ASSERT(call.shape.size() == kGemmIntegers);
  for (const std::optional<GemmCall::Operand>& term : {c.bias, c.addend}) {
    if (term) call.operands.push_back(*term);
  }
  std::vector<Stage> stages = {{"library", {.items = isWanted}, call}};
  if (direct) return stages;
  stages.push_back(epilogueStage(matmul, context));
  for (Stage& stage : stages)
    stage.plan.commonBytes = select(isWanted, elementCount(matmul.results()) * sizeof(float), 0);
  return stages;
}

}  // namespace vmx::compiler::cuda
