#pragma once

#include "compiler/ir/quantized.h"
#include "compiler/onnx/node.h"

// What the lowerings of quantised operators share. A zero point may be empty.
namespace vmx::compiler {

Value quantized(const Node& node, Value x, Value scale, Value zero, DType dtype);
/// As bytes whose range covers x and 0.
Encoding dynamicallyQuantized(const Node& node, Value x);

/// The product of the codes, each less its zero point. A vector of those has an element for each row of the left
/// operand, or for each column of the right.
Value centeredProduct(const Encoding& left, const Encoding& right);
/// Such a product in float32, times the scales of its operands.
Value timesScales(Value product, const Encoding& left, const Encoding& right);
inline Value scaledProduct(const Encoding& left, const Encoding& right) {
  return timesScales(centeredProduct(left, right), left, right);
}
inline Value dynamicProduct(const Node& node, Value x, const Encoding& weights) {
  return scaledProduct(dynamicallyQuantized(node, x), weights);
}

/// The `count` codes along an axis of bytes, each of which holds its first code in the lowest bits.
Value unpackCodes(const Node& node, Value bytes, int axis, int64_t bits, Dim count);
/// The unsigned dtype of codes of 2, 4 or 8 bits. Fails for others.
DType codeTypeOf(const Node& node, int64_t bits);

}  // namespace vmx::compiler
