// The kernels multiply uint8 by int8 and know nothing of zero points. So signs are flipped to suit them, and what the
// zero points take away is left to the tail: (a - y)(b - z) sums to ab - y * sum(b - z) - z * sum(a).

#include "compiler/ir/quantized.h"

#include <algorithm>

#include "compiler/ir/arithmetic.h"
#include "compiler/ir/constants.h"
#include "compiler/ir/convolution.h"
#include "compiler/ir/views.h"
#include "compiler/shape/proof.h"

namespace vmx::compiler {
namespace {

constexpr int kWordBytes = 4;
constexpr int kSignBit = 128;

bool isByte(DType dtype) { return dtype == DType::U8 || dtype == DType::I8; }
Value viewedAs(Value view, Value x) {
  return x ? x.graph().add(view.op().attributes, {x}, {x.dtype(), view.shape()}) : x;
}

/// The bytes that a value was cast from.
Value bytesIn(Value value) {
  if (value.op().is<op::Reindex>()) return viewedAs(value, bytesIn(value.operand(0)));
  return isMap(value, ScalarOp::Cast) && isByte(value.operand(0).dtype()) ? value.operand(0) : Value();
}

bool isEverywhere(Value integers, int64_t number) {
  while (integers.op().is<op::Reindex, op::Reshape>()) integers = integers.operand(0);
  const auto* constant = integers.madeBy<op::Constant>();
  if (constant == nullptr) return uniformValueOf(integers) == static_cast<double>(number);
  for (int64_t i = 0; i < integers.count().constant(); ++i) {
    if (integerAt(constant->data, integers.dtype(), i) != number) return false;
  }
  return true;
}

/// The same numbers in the bits of `dtype`, as uint8, with an int32 zero point that is missing if it is 0.
Quantized recoded(const Quantized& given, DType dtype, std::optional<int> axis) {
  const int shift = given.codes.dtype() == dtype ? 0 : dtype == DType::U8 ? kSignBit : -kSignBit;
  const Value bits = given.codes.dtype() == DType::U8 ? given.codes : bitcast(given.codes, DType::U8);
  Quantized result = {shift == 0 ? bits : bits ^ kSignBit};
  if (given.zero ? isEverywhere(given.zero, -shift) : shift == 0) return result;
  Graph& graph = bits.graph();
  result.zero = (given.zero ? cast(repeatedPart(given.zero, axis), DType::I32) : scalar(graph, DType::I32, 0)) + shift;
  return result;
}

/// For each position of `axis`, the sum of the numbers that the weights stand for.
Value totalsOf(const Quantized& weights, int axis) {
  Value numbers = cast(weights.codes, DType::I32);
  if (weights.zero) numbers = numbers - cast(weights.zero, DType::I32);
  std::vector<int> others = axesFrom(0, numbers.rank());
  others.erase(others.begin() + axis);
  return sum(numbers, others, false);
}

Value scaled(Value sums, const Quantized& left, const Quantized& weights, int axis) {
  return left.scale ? cast(sums, DType::F32) * (repeatedPart(left.scale) * repeatedPart(weights.scale, axis)) : sums;
}

Value paddedTo(Value x, const Shape& shape, Value fill = {}) {
  if (shape == x.shape()) return x;
  return pad(x, shape, [](const Index& at) { return at; }, fill ? fill : scalar(x.graph(), x.dtype(), 0));
}

/// Codes [k, n] in the layout of op::MatMul.
Value wordsOf(Value codes, int bits) {
  const int64_t rowsInWord = 32 / bits;
  const Shape shape = {ceilDiv(codes.size(1), op::kPanelWidth), ceilDiv(codes.size(0), rowsInWord), op::kPanelWidth,
                       kWordBytes};
  auto from = [&](int row) {
    auto source = [&](const Index& at) {
      return Index{at[1] * rowsInWord + at[3] + row, at[0] * op::kPanelWidth + at[2]};
    };
    return pad(codes, shape, source, scalar(codes.graph(), DType::U8, 0));
  };
  return bits == 8 ? from(0) : from(0) | map(ScalarOp::ShiftLeft, from(kWordBytes), 4);
}

}  // namespace

std::optional<Quantized> asQuantized(Value value) {
  if (value.op().is<op::Reindex, op::Reshape>()) {
    const std::optional<Quantized> inner = asQuantized(value.operand(0));
    if (!inner) return std::nullopt;
    return Quantized{viewedAs(value, inner->codes), viewedAs(value, inner->zero), viewedAs(value, inner->scale)};
  }
  const bool hasScale = value.dtype() == DType::F32 && isMap(value, ScalarOp::Mul);
  if (!hasScale && value.dtype() != DType::I32) return std::nullopt;
  const Value number = hasScale ? value.operand(0) : value;
  const bool hasZero = isMap(number, ScalarOp::Sub);
  const Quantized codes = {bytesIn(hasZero ? number.operand(0) : number),
                           hasZero ? bytesIn(number.operand(1)) : Value()};
  if (!codes.codes || (hasZero && (!codes.zero || codes.zero.dtype() != codes.codes.dtype()))) return std::nullopt;
  return Quantized{codes.codes, codes.zero, hasScale ? value.operand(1) : Value()};
}

Value repeatedPart(Value value, std::optional<int> axis) {
  if ((varyingAxes(value) & ~(axis ? indexBit(*axis) : 0)) != 0) return {};
  const Index corner(value.rank());
  if (!axis) return reindex(value, {}, corner);
  return reindex(value, {value.size(*axis)}, [&](const Index& at) { return replaced(corner, *axis, at[0]); });
}

bool suitIntegerKernels(const Quantized& left, const Quantized& weights, int featureAxis) {
  const Value codes = weights.codes;
  if (codes.graph().backend != Backend::Cpu || !codes.op().isStatic || codes.count() == 0) return false;
  constexpr int64_t kDeepestWithoutOverflow = 1 << 15;
  if (left.scale && codes.count().constant() / codes.size(featureAxis).constant() > kDeepestWithoutOverflow)
    return false;
  auto repeats = [](Value value, std::optional<int> axis) { return !value || repeatedPart(value, axis); };
  return repeats(left.zero, {}) && repeats(left.scale, {}) && repeats(weights.zero, featureAxis) &&
         repeats(weights.scale, featureAxis);
}

Value integerProduct(const Quantized& left, const Quantized& weights) {
  const Quantized a = recoded(left, DType::U8, std::nullopt);
  const Quantized b = recoded(weights, DType::I8, 1);
  const Shape rows = slice(a.codes.shape(), 0, -1);
  const Dim depth = b.codes.size(0);
  const Value matrix = reshape(a.codes, {elementCount(rows), depth});
  Value sums = matrix.graph().add(op::MatMul{.packed = true, .bits = 8},
                                  {paddedTo(matrix, {matrix.size(0), roundUp(depth, kWordBytes)}), wordsOf(b.codes, 8)},
                                  {DType::I32, {matrix.size(0), b.codes.size(1)}});
  if (a.zero) sums = sums - a.zero * totalsOf(weights, 1);
  if (b.zero) sums = sums - b.zero * sum(cast(matrix, DType::I32), {1}, true);
  return reshape(scaled(sums, left, weights, 1), join(rows, Shape{sums.size(1)}));
}

Value integerConvolution(const Quantized& image, const Quantized& weights, op::Conv window, const Shape& stops,
                         int64_t groups) {
  Quantized a = recoded(image, DType::U8, std::nullopt);
  const Quantized b = recoded(weights, DType::I8, 0);
  const Dim channels = roundUp(b.codes.size(-1), kWordBytes);
  // The kernel reads 0 outside the image, so any other zero point has to be written around it.
  Shape sizes = replaced(a.codes.shape(), a.codes.rank() - 1, channels * groups);
  Index shifts(sizes.size());
  for (size_t axis = 0; a.zero && axis < stops.size(); ++axis) {
    const Dim reach = (stops[axis] - 1) * window.strides[axis] + (window.taps[axis] - 1) * window.dilations[axis] + 1;
    if (window.before[axis] == 0 && provablyAtMost(reach, sizes[axis + 1])) continue;
    sizes[axis + 1] = max(reach, 0);
    shifts[axis + 1] = std::exchange(window.before[axis], 0);
  }
  auto source = [&](Index at) {
    std::ranges::transform(at, shifts, at.begin(), std::minus());
    return at;
  };
  a.codes = pad(a.codes, sizes, source, a.zero ? cast(a.zero, DType::U8) : scalar(a.codes.graph(), DType::U8, 0));

  auto convolved = [&](Value codes) {
    return convolution(a.codes, paddedTo(codes, replaced(codes.shape(), codes.rank() - 1, channels)), window, stops,
                       groups);
  };
  Value sums = convolved(b.codes);
  if (a.zero) sums = sums - a.zero * totalsOf(weights, 0);
  if (!b.zero) return scaled(sums, image, weights, 0);
  const Value totals = convolved(full(sums.graph(), {DType::U8, replaced(b.codes.shape(), 0, groups)}, 1));
  const Dim features = floorDiv(b.codes.size(0), groups);
  auto ofGroup = [&](const Index& at) { return replaced(at, sums.rank() - 1, floorDiv(at.back(), features)); };
  return scaled(sums - b.zero * reindex(totals, sums.shape(), ofGroup), image, weights, 0);
}

Value blockProduct(Value left, const BlockWeights& weights, bool roundsLeft) {
  std::vector<Value> operands = {paddedTo(left, {left.size(0), weights.codes.size(0)}),
                                 wordsOf(weights.codes, weights.bits), panelsOf(weights.scales)};
  if (weights.zeros) operands.push_back(panelsOf(weights.zeros));
  return left.graph().add(op::MatMul{true, weights.bits, weights.block, roundsLeft}, operands,
                          {DType::F32, {left.size(0), weights.codes.size(1)}});
}

Value panelsOf(Value matrix) {
  return pad(
      matrix, {ceilDiv(matrix.size(1), op::kPanelWidth), matrix.size(0), op::kPanelWidth},
      [](const Index& at) { return Index{at[1], at[0] * op::kPanelWidth + at[2]}; },
      scalar(matrix.graph(), matrix.dtype(), 0));
}

}  // namespace vmx::compiler
