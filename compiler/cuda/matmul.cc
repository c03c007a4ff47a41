#include "compiler/cuda/matmul.h"

#include "compiler/cuda/rewriting.h"

namespace vmx::compiler::cuda {
namespace {

constexpr int64_t kRowsOfSplitCodes = 32;

DType wordTypeOf(DType dtype) { return bytesOf(dtype) == 1 ? DType::I32 : dtype; }

std::optional<Operands> operandsOf(DType left, Precision precision) {
  switch (left) {
    case DType::F32: return precision == Precision::Fp32 ? std::nullopt : std::optional(Operands::Tf32);
    case DType::F16: return Operands::F16;
    case DType::BF16: return Operands::Bf16;
    case DType::U8: return Operands::U8;
    case DType::I8: return Operands::I8;
    default: return std::nullopt;
  }
}

/// Reads the layouts of op::PackedMatMul, at the loop variables of the column and the depth.
class PanelReader {
 public:
  PanelReader(const MatMulSpec& spec, const StageContext& context)
      : spec_(spec),
        panels_(spec.panels),
        pool_(context.pool),
        column_(context.scope.index(spec.columnPosition(), spec.columns)),
        step_(context.scope.index(spec.depthPosition(), spec.depth)) {}

  Expr element() const { return load(spec_.packedBuffer, wordTypeOf(panels_.dtype), step_, spec_.depth); }

  /// The code less its zero point, times the scale.
  Expr decoded() const {
    auto ofBlock = [&](int buffer, DType dtype) {
      return pool_.cast(load(buffer, dtype, floorDiv(step_, panels_.block), floorDiv(spec_.depth, panels_.block)),
                        DType::F32);
    };
    // A code in the mantissa of 2^23 needs no conversion, for which a card has few units.
    constexpr double kTwoTo23 = 0x1p23;
    constexpr uint64_t kItsBits = 0x4B000000;
    Expr raised = pool_.intern({.kind = ExprKind::Apply,
                                .dtype = DType::F32,
                                .op = ScalarOp::Bitcast,
                                .operands = {pool_.apply(ScalarOp::Or, {code(), word(kItsBits)})}});
    Expr zero = panels_.zeroBuffer >= 0 ? ofBlock(panels_.zeroBuffer, DType::U8)
                                        : pool_.number(DType::F32, 1 << (panels_.bits - 1));
    Expr level =
        pool_.apply(ScalarOp::Sub, {raised, pool_.apply(ScalarOp::Add, {zero, pool_.number(DType::F32, kTwoTo23)})});
    return pool_.apply(ScalarOp::Mul, {level, ofBlock(panels_.scaleBuffer, panels_.scaleType)});
  }

 private:
  Expr load(int buffer, DType dtype, Dim row, Dim rows) const {
    const int64_t width = panels_.width;
    return pool_.load(buffer, dtype, (floorDiv(column_, width) * rows + row) * width + floorMod(column_, width));
  }

  Expr word(uint64_t bits) const {
    return pool_.intern({.kind = ExprKind::Literal, .dtype = DType::U32, .bits = bits});
  }

  /// `step` counts from `firstWord`, in fields of `bits`.
  Expr field(Dim firstWord, Dim step, int bits) const {
    const int inWord = 32 / bits;
    Expr words = load(spec_.packedBuffer, DType::U32, firstWord + floorDiv(step, inWord),
                      floorDiv(spec_.depth * panels_.bits, 32));
    const Dim shift = floorMod(step, 4) * 8 + floorDiv(floorMod(step, inWord), 4) * bits;
    Expr shifted = pool_.apply(ScalarOp::ShiftRight, {words, pool_.cast(pool_.size(shift, DType::I64), DType::U32)});
    return pool_.apply(ScalarOp::And, {shifted, word((1U << bits) - 1)});
  }

  Expr code() const {
    if (panels_.bits % 4 == 0) return field(0, step_, panels_.bits);
    const Dim first = floorDiv(step_, kRowsOfSplitCodes) * panels_.bits;
    const Dim step = floorMod(step_, kRowsOfSplitCodes);
    Expr high = pool_.apply(ScalarOp::ShiftLeft, {field(first + 4, step, panels_.bits - 4), word(4)});
    return pool_.apply(ScalarOp::Or, {field(first, step, 4), high});
  }

  const MatMulSpec& spec_;
  const Panels& panels_;
  ExprPool& pool_;
  Dim column_;
  Dim step_;
};

}  // namespace

MatMul matMulOf(const MatMulSpec& spec, const StageContext& context) {
  const Dim row = context.scope.index(spec.rowPosition(), spec.rows);
  const Dim step = context.scope.index(spec.depthPosition(), spec.depth);
  Expr left =
      context.pool.load(spec.leftBuffer, wordTypeOf(spec.leftType), spec.leftOffset + row * spec.leftStride + step);
  MatMul matmul = {spec.batch,   {spec.rows},
                   spec.columns, spec.depth,
                   left,         spec.right,
                   spec.store,   operandsOf(spec.leftType, spec.isExact ? Precision::Fp32 : context.precision)};
  if (spec.packedBuffer < 0) return matmul;
  const PanelReader reader(spec, context);
  matmul.isRightRounded = true;
  if (spec.panels.block != 0) {
    matmul.right = reader.decoded();
    matmul.decodedRun = std::min(spec.panels.block, kRowsOfSplitCodes);
  } else if (spec.panels.width != 1) {
    matmul.right = context.pool.cast(reader.element(), DType::F32);
    matmul.decodedRun = 1;
  } else {
    matmul.right = reader.element();
  }
  return matmul;
}

MatMul matMulOf(const ConvSpec& conv, const StageContext& context) {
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
  const DType dtype = wordTypeOf(conv.operandType);
  matmul.left = pool.load(conv.imageBuffer, dtype, offset);
  if (inside != 1) {
    Expr zero = pool.intern({.kind = ExprKind::Literal, .dtype = dtype});
    matmul.left =
        pool.intern({.kind = ExprKind::Guard, .dtype = dtype, .dims = {inside}, .operands = {matmul.left, zero}});
  }
  VMX_ASSERT(conv.panelWidth == 1);
  matmul.right = pool.load(conv.weightsBuffer, dtype, (group * conv.features + feature) * matmul.depth + at.back());
  matmul.store = withIndices(conv.store, join(slice(at, 1, matmul.columnPosition()), Index{group, feature}), pool);
  matmul.operands = operandsOf(conv.operandType, context.precision);
  matmul.isRightRounded = true;
  matmul.depthOfTap = conv.channels;
  return matmul;
}

std::string nameOfOperands(const MatMul& matmul) {
  if (!matmul.operands) return matmul.left->dtype == DType::F32 ? "f32" : std::string(nameOf(matmul.left->dtype));
  return fmt::format("{}{}", typeNameOf(*matmul.operands), matmul.hasBytes() ? "s8" : "");
}

}  // namespace vmx::compiler::cuda
