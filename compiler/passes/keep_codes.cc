// A quantiser puts a pair of QuantizeLinear and DequantizeLinear around every node, also those that only move or choose
// elements. Such a node can work on the codes, and the pair after it then changes nothing.

#include <cmath>
#include <limits>

#include "compiler/ir/arithmetic.h"
#include "compiler/ir/constants.h"
#include "compiler/ir/quantized.h"
#include "compiler/ir/rewrite.h"
#include "compiler/ir/views.h"
#include "compiler/passes/passes.h"

namespace vmx::compiler {
namespace {

/// Bytes with one known zero point and one known scale, under which they keep their order and stay apart.
struct PlainEncoding {
  Value codes;
  double zero = 0;
  double scale = 0;
};

std::optional<PlainEncoding> plainEncodingOf(Value value) {
  const std::optional<Encoding> given = encodingOf(value);
  if (!given || !given->scale || bitsOf(given->codes.dtype()) != 8 || value.op().isStatic) return std::nullopt;
  const std::optional<double> zero = given->zero ? uniformValueOf(given->zero) : 0;
  const std::optional<double> scale = uniformValueOf(given->scale);
  constexpr double kWidestScale = 1e30;
  if (!zero || !scale || !(*scale > 1 / kWidestScale && *scale < kWidestScale)) return std::nullopt;
  return PlainEncoding{given->codes, *zero, *scale};
}

Value unchangedCodes(Value quantized) {
  const std::optional<PlainEncoding> given = plainEncodingOf(quantized.operand(0));
  const bool isSame = given && given->codes.dtype() == quantized.dtype() &&
                      uniformValueOf(quantized.operand(1)) == given->scale &&
                      uniformValueOf(quantized.operand(2)) == given->zero;
  return isSame ? given->codes : Value();
}

/// Quantize(MaxPool(Dequantize(codes))). A window that is all padding gives the least code either way.
Value pooledCodes(Value quantized) {
  const Value pooled = quantized.operand(0);
  const auto* pool = pooled.madeBy<op::Reduce>();
  if (pool == nullptr || pool->combine != ScalarOp::Max) return {};
  Graph& graph = pooled.graph();
  Value windows = pooled.operand(0);
  const auto* padding = windows.madeBy<op::Pad>();
  if (padding != nullptr && uniformValueOf(windows.operand(1)) != -std::numeric_limits<double>::infinity()) return {};
  const Value image = padding != nullptr ? windows.operand(0) : windows;
  if (!isEncoded(image)) return {};
  const Value codes =
      unchangedCodes(quantize(image, repeatedPart(quantized.operand(1)), repeatedPart(quantized.operand(2))));
  if (!codes) return {};
  const Type type = {codes.dtype(), windows.shape()};
  windows = padding != nullptr
                ? graph.add(*padding, {codes, full(graph, type, static_cast<double>(rangeOf(type.dtype).min))}, type)
                : codes;
  graph.setOrigins(pooled.op().origins);
  return graph.add(*pool, {windows}, quantized.type());
}

}  // namespace

void keepCodes(Graph& graph) {
  if (!holdsAny<op::Quantize>(graph)) return;
  Rewriter::run(graph, [](const Op&, Value value, const Rewriter&) {
    if (!value.op().is<op::Quantize>() || !repeatedPart(value.operand(1)) || !repeatedPart(value.operand(2)))
      return Value();
    const Value codes = unchangedCodes(value);
    return codes ? codes : pooledCodes(value);
  });
}

}  // namespace vmx::compiler
