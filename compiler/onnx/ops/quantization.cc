// Linear quantisation, and matrix products of quantised numbers.

#include "compiler/onnx/operators.h"
#include "compiler/onnx/ops/floats.h"

namespace vmx::compiler {
namespace {

/// A scale or zero point with an element for each of x's: one for all, for each place on an axis, or for each block.
Value spread(const Node& node, size_t number, Value x) {
  const Value values = node.input(number);
  const int64_t block = node.integer("block_size", 0);
  if (block < 0) node.fail({"'block_size' is {}, but may not be negative", block});
  const int64_t given = node.integer("axis", x.rank());
  const bool lacksAxis = given < -x.rank() || given >= x.rank();
  if (block == 0 && (values.count() == 1 || lacksAxis)) return node.scalarInput(number);
  const int axis = node.axis(given, x.rank());
  if (block == 0) {
    if (values.rank() != 1) node.fail({"its input {} has shape {}, but must be a vector", number, values.shape()});
    return expandTo(reshape(values, join(values.shape(), Shape(x.rank() - 1 - axis, 1))), x.shape());
  }
  const Value blocks =
      conform(values, replaced(x.shape(), axis, ceilDiv(x.size(axis), block)), fmt::format("its input {}", number));
  return reindex(blocks, x.shape(), [&](const Index& at) { return replaced(at, axis, floorDiv(at[axis], block)); });
}

DType dtypeOr(const Node& node, std::string_view attribute, DType otherwise) {
  return node.integer(attribute, 0) != 0 ? node.dtype(attribute) : otherwise;
}

/// Adding 1.5 * 2^23 rounds a small float32 to even, and leaves the integer in the low bits.
Value quantizedToBytes(Value scaled, Value zero, DType dtype) {
  constexpr double kShift = 0x1.8p23;
  const Interval range = rangeOf(dtype);
  const Value offset = zero ? cast(zero, DType::I32) : scalar(scaled.graph(), DType::I32, 0);
  const Value low = cast(range.min - offset, DType::F32);
  const Value clamped = min(where(scaled > low, scaled, low), cast(range.max - offset, DType::F32));
  return cast(bitcast(clamped + kShift, DType::I32) + offset, dtype);
}

/// From a number that is scaled already. `zero` may be empty.
Value quantized(const Node& node, Value scaled, Value zero, DType dtype) {
  if (scaled.dtype() == DType::F32 && (dtype == DType::U8 || dtype == DType::I8)) {
    return quantizedToBytes(scaled, zero, dtype);
  }
  Value y = isFloat(dtype) ? widened(scaled) : roundToEven(widened(scaled));
  if (zero && uniformValueOf(zero) != 0) y = y + cast(zero, y.dtype());
  if (isFloat(dtype)) return castAsAsked(node, y, dtype);
  const Interval range = rangeOf(dtype);
  return cast(min(where(y > range.min, y, static_cast<double>(range.min)), range.max), dtype);
}

bool followsIntegerProduct(Value value, int depth = 0) {
  constexpr int kDeepestSearch = 24;
  const Op& op = value.op();
  if (op.is<op::MatMul, op::Conv>()) return value.dtype() == DType::I32;
  if (op.isStatic || depth == kDeepestSearch || !op.is<op::Map, op::Reindex, op::Reshape>()) return false;
  return followsIntegerProduct(op.operands[op.operands.size() == 3 ? 1 : 0], depth + 1);
}

bool isRepeatedConstant(Value value) { return (value.op().is<op::Reindex>() ? value.operand(0) : value).op().isStatic; }

/// x * factor, with a constant scalar factor moved into the scales and biases of the sum that x is.
Value rescaled(Value x, Value factor, int depth = 0) {
  constexpr int kDeepestSum = 4;
  const Op& op = x.op();
  if (isRepeatedConstant(x) || factor.rank() > 0 || !factor.op().isStatic || depth == kDeepestSum) return x * factor;
  auto operand = [&](int number) { return rescaled(x.operand(number), factor, depth + 1); };
  if (op.is<op::Reindex>()) return x.graph().add(op.attributes, {operand(0)}, x.type());
  const auto* step = op.as<op::Map>();
  if (step != nullptr && step->op == ScalarOp::Add) return operand(0) + operand(1);
  const bool isScaled = step != nullptr && step->op == ScalarOp::Mul && isRepeatedConstant(x.operand(1));
  return isScaled ? x.operand(0) * operand(1) : x * factor;
}

Value quantizeLinear(const Node& node) {
  const Value x = node.input(0);
  const Value scale = spread(node, 1, x);
  const Value zero = node.hasInput(2) ? spread(node, 2, x) : Value();
  const DType dtype = dtypeOr(node, "output_dtype", zero ? zero.dtype() : DType::U8);
  if (zero && zero.dtype() != dtype) {
    node.fail({"'output_dtype' is {}, but its zero point is {}", nameOf(dtype), nameOf(zero.dtype())});
  }
  const DType ofScale = scale.dtype() == DType::F8E8M0 ? DType::F32 : scale.dtype();
  const DType precision = dtypeOr(node, "precision", isFloat(ofScale) ? ofScale : DType::F64);
  if (!isFloat(precision)) node.fail({"'precision' is {}, but must be a float type", nameOf(precision)});
  // After an integer product, a division would take longer than the sums. Runtimes merge the scales there too.
  if (precision == DType::F32 && followsIntegerProduct(x)) {
    return quantized(node, rescaled(cast(x, precision), 1 / cast(scale, precision)), zero, dtype);
  }
  return quantized(node, cast(x, precision) / cast(scale, precision), zero, dtype);
}

Value dequantizeLinear(const Node& node) {
  const Value x = node.input(0);
  const Value scale = spread(node, 1, x);
  Value y = cast(x, DType::F32);
  if (node.hasInput(2)) {
    if (const Value zero = spread(node, 2, x); isFloat(zero.dtype()) || uniformValueOf(zero) != 0)
      y = y - cast(zero, DType::F32);
  }
  return castRounding(y * cast(scale, DType::F32), dtypeOr(node, "output_dtype", scale.dtype()));
}

Results dynamicQuantizeLinear(const Node& node) {
  const Value x = node.input(0);
  const Value low = min(reduce(ScalarOp::Min, x, axesFrom(0, x.rank()), false), 0);
  const Value high = max(reduce(ScalarOp::Max, x, axesFrom(0, x.rank()), false), 0);
  const Value scale = where(equal(low, high), 1, (high - low) / 255);
  const Value zero = quantized(node, -low / scale, {}, DType::U8);
  return {quantized(node, x / scale, zero, DType::U8), scale, zero};
}

/// A scale or zero point of a left operand, where a vector has an element for each row.
Value byRow(Value values) { return values.rank() == 1 && values.count() != 1 ? unsqueeze(values, {1}) : values; }

Value fitted(Value values, Value x) { return values.count() == 1 ? reshape(values, {}) : expandTo(values, x.shape()); }

/// The product of the inputs `left` and `right`, each less the zero point that is `offset` inputs after it.
Value centeredProduct(const Node& node, size_t left, size_t right, size_t offset) {
  auto centered = [&](size_t number) {
    const Value x = cast(node.input(number), isFloat(node.input(number).dtype()) ? DType::F32 : DType::I32);
    if (!node.hasInput(number + offset)) return x;
    const Value zero = cast(node.input(number + offset), x.dtype());
    return x - fitted(number == left && x.rank() > 1 ? byRow(zero) : zero, x);
  };
  const Value a = centered(left);
  const Value b = centered(right);
  return a.dtype() == b.dtype() ? matmul(a, b) : matmul(cast(a, DType::F32), cast(b, DType::F32));
}

Value quantizedMatMul(const Node& node) {
  const Value product = cast(centeredProduct(node, 0, 3, 2), DType::F32);
  auto ofRows = [&](size_t number) { return product.rank() > 1 ? byRow(node.input(number)) : node.input(number); };
  const Value factor = fitted(ofRows(1), product) * fitted(node.input(4), product) / fitted(ofRows(6), product);
  return quantized(node, product * widened(factor), fitted(ofRows(7), product), node.input(7).dtype());
}

}  // namespace

std::vector<Operator> quantizationOperators() {
  return {
      {"DequantizeLinear", dequantizeLinear},
      {"DynamicQuantizeLinear", dynamicQuantizeLinear},
      {"MatMulInteger", [](const Node& node) { return centeredProduct(node, 0, 1, 2); }},
      {"QLinearMatMul", quantizedMatMul},
      {"QuantizeLinear", quantizeLinear},
  };
}

}  // namespace vmx::compiler
