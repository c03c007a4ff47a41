// Linear quantisation, and matmuls of quantised numbers.

#include "compiler/onnx/ops/quantization.h"

#include "compiler/onnx/model/runtime_schemas.h"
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
  return quantized(node, cast(x, precision), cast(scale, precision), zero, dtype);
}

Value dequantizeLinear(const Node& node) {
  const Value x = node.input(0);
  const Value scale = spread(node, 1, x);
  Value zero = node.hasInput(2) ? spread(node, 2, x) : Value();
  if (zero && !isFloat(zero.dtype()) && uniformValueOf(zero) == 0) zero = {};
  const DType dtype = dtypeOr(node, "output_dtype", scale.dtype());
  if (isFloat(x.dtype())) {
    return castRounding((zero ? widened(x) - widened(zero) : widened(x)) * cast(scale, DType::F32), dtype);
  }
  return castRounding(dequantize({x, zero, cast(scale, DType::F32), node.integer("block_size", 0)}), dtype);
}

Results dynamicQuantizeLinear(const Node& node) {
  const Encoding encoding = dynamicallyQuantized(node, node.input(0));
  return {encoding.codes, encoding.scale, encoding.zero};
}

/// A scale or zero point of a left operand, where a vector has an element for each row.
Value byRow(Value values) { return values.rank() == 1 && values.count() != 1 ? unsqueeze(values, {1}) : values; }

Value fitted(Value values, Value x) { return values.count() == 1 ? reshape(values, {}) : expandTo(values, x.shape()); }

/// The product of the inputs `left` and `right`, each less the zero point that is 2 inputs after it.
Value centeredMatMul(const Node& node, size_t left, size_t right) {
  return centeredProduct({node.input(left), node.optionalInput(left + 2)},
                         {node.input(right), node.optionalInput(right + 2)});
}

Value quantizedMatMul(const Node& node) {
  const Value product = cast(centeredMatMul(node, 0, 3), DType::F32);
  auto ofRows = [&](size_t number) { return product.rank() > 1 ? byRow(node.input(number)) : node.input(number); };
  const Value factor = fitted(ofRows(1), product) * fitted(node.input(4), product) / fitted(ofRows(6), product);
  return quantized(node, product * widened(factor), scalar(node.graph(), DType::F32, 1), fitted(ofRows(7), product),
                   node.input(7).dtype());
}

}  // namespace

Value quantized(const Node& node, Value x, Value scale, Value zero, DType dtype) {
  if (x.dtype() == DType::F32 && (dtype == DType::U8 || dtype == DType::I8)) {
    return quantize(x, scale, zero ? zero : scalar(node.graph(), dtype, 0));
  }
  const Value scaled = x / scale;
  Value y = isFloat(dtype) ? widened(scaled) : roundToEven(widened(scaled));
  if (zero && uniformValueOf(zero) != 0) y = y + cast(zero, y.dtype());
  if (isFloat(dtype)) return castAsAsked(node, y, dtype);
  const Interval range = rangeOf(dtype);
  return cast(min(where(y > range.min, y, static_cast<double>(range.min)), range.max), dtype);
}

Encoding dynamicallyQuantized(const Node& node, Value x) {
  const Value low = min(reduce(ScalarOp::Min, x, axesFrom(0, x.rank()), false), 0);
  const Value high = max(reduce(ScalarOp::Max, x, axesFrom(0, x.rank()), false), 0);
  const Value scale = where(equal(low, high), 1, (high - low) / 255);
  const Value zero = quantized(node, -low, scale, {}, DType::U8);
  return {quantized(node, x, scale, zero, DType::U8), zero, scale};
}

Value centeredProduct(const Encoding& left, const Encoding& right) {
  auto centered = [](Value x, Value zero) {
    if (zero) zero = fitted(zero, x);
    if (!isFloat(x.dtype())) return dequantize({x, zero});
    return zero ? widened(x) - widened(zero) : widened(x);
  };
  const Value a = centered(left.codes, left.zero && left.codes.rank() > 1 ? byRow(left.zero) : left.zero);
  const Value b = centered(right.codes, right.zero);
  return a.dtype() == b.dtype() ? matmul(a, b) : matmul(cast(a, DType::F32), cast(b, DType::F32));
}

Value timesScales(Value product, const Encoding& left, const Encoding& right) {
  const Value ofRows = fitted(product.rank() > 1 ? byRow(left.scale) : left.scale, product);
  return cast(product, DType::F32) * (cast(ofRows, DType::F32) * cast(fitted(right.scale, product), DType::F32));
}

Value unpackCodes(const Node& node, Value bytes, int axis, int64_t bits, Dim count) {
  if (bytes.dtype() != DType::U8) node.fail({"its packed inputs must be uint8"});
  const DType dtype = codeTypeOf(node, bits);
  const int64_t inByte = 8 / bits;
  bytes = conform(bytes, replaced(bytes.shape(), axis, ceilDiv(count, inByte)), "a packed input");
  if (bits == 8) return bytes;
  bytes = reindex(bytes, replaced(bytes.shape(), axis, count),
                  [&](const Index& at) { return replaced(at, axis, floorDiv(at[axis], inByte)); });
  const Value shifts =
      tabulate(node.graph(), bytes.type(), [&](const Index& at) { return floorMod(at[axis], inByte) * bits; });
  return cast(map(ScalarOp::ShiftRight, {bytes, shifts}) & ((1 << bits) - 1), dtype);
}

DType codeTypeOf(const Node& node, int64_t bits) {
  if (bits != 2 && bits != 4 && bits != 8) node.fail({"its codes have {} bits, but must have 2, 4 or 8", bits});
  return bits == 8 ? DType::U8 : bits == 4 ? DType::U4 : DType::U2;
}

std::vector<Operator> quantizationOperators() {
  return {
      {"DequantizeLinear", dequantizeLinear},
      {"DequantizeLinear", dequantizeLinear, kMicrosoftDomain},
      {"DynamicQuantizeLinear", dynamicQuantizeLinear},
      {"MatMulInteger", [](const Node& node) { return centeredMatMul(node, 0, 1); }},
      {"QLinearMatMul", quantizedMatMul},
      {"QuantizeLinear", quantizeLinear},
      {"QuantizeLinear", quantizeLinear, kMicrosoftDomain},
  };
}

}  // namespace vmx::compiler
