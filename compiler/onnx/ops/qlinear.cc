// ONNX Runtime's operators on quantised tensors. Most are an ONNX operator between a dequantisation and a quantisation.

#include "compiler/onnx/model/runtime_schemas.h"
#include "compiler/onnx/operators.h"
#include "compiler/onnx/ops/floats.h"
#include "compiler/onnx/ops/heads.h"
#include "compiler/onnx/ops/quantization.h"

namespace vmx::compiler {
namespace {

Value bytesAt(const Node& node, size_t number) {
  const Value codes = node.input(number);
  if (codes.dtype() != DType::U8 && codes.dtype() != DType::I8) {
    node.fail({"its input {} is {}, but must be int8 or uint8", number, nameOf(codes.dtype())});
  }
  return codes;
}

/// The input of that number, which its scale and its zero point follow.
Encoding encodingAt(const Node& node, size_t number) {
  return {bytesAt(node, number), node.hasInput(number + 2) ? bytesAt(node, number + 2) : Value(),
          node.input(number + 1)};
}

Value decoded(const Node& node, size_t number) {
  const Encoding given = encodingAt(node, number);
  return dequantize({given.codes, given.zero ? node.scalarInput(number + 2) : Value(),
                     cast(node.scalarInput(number + 1), DType::F32)});
}

/// With the scale of that number and the zero point after it. Without one, the dtype is that of the input `like`.
Value encoded(const Node& node, Value y, size_t scale, size_t like = 0) {
  const Value zero = node.hasInput(scale + 1) ? node.scalarInput(scale + 1) : Value();
  return quantized(node, y, cast(node.scalarInput(scale), DType::F32), zero,
                   bytesAt(node, zero ? scale + 1 : like).dtype());
}

/// Runs a lowering that has its channels first.
Value inLayout(Value x, bool channelsLast, const std::function<Value(Value)>& lower) {
  return channelsLast ? moveAxis(lower(moveAxis(x, x.rank() - 1, 1)), 1, x.rank() - 1) : lower(x);
}

Operator unary(std::string_view name, std::string_view plain) {
  auto lower = [plain](const Node& node) {
    constexpr int kOpsetOfPools = 11;
    const bool channelsLast = node.flag("channels_last");
    node.input(0, channelsLast ? 3 : 0);
    const int opset = static_cast<int>(node.integer("opset", kOpsetOfPools));
    return inLayout(decoded(node, 0), channelsLast,
                    [&](Value x) { return encoded(node, lowerAs(plain, node, {x}, opset), 3); });
  };
  return {name, lower, kMicrosoftDomain};
}

Value qLinearConcat(const Node& node) {
  std::vector<Value> parts;
  for (size_t number = 2; number < node.inputs().size(); number += 3)
    parts.push_back(encoded(node, decoded(node, number), 0));
  return lowerAs("Concat", node, parts);
}

Value qLinearWhere(const Node& node) {
  if (node.input(0).dtype() != DType::Bool) node.fail("its condition must be bool");
  return encoded(node, where(node.input(0), decoded(node, 1), decoded(node, 4)), 7);
}

Value convInEitherLayout(const Node& node) {
  for (const size_t number : {0, 2, 3, 5, 7}) bytesAt(node, number);
  return inLayout(node.input(0, 3), node.flag("channels_last"), [&](Value x) {
    std::vector<Value> inputs = node.inputs();
    inputs[0] = x;
    for (const size_t scale : {1, 4, 6}) inputs[scale] = cast(inputs[scale], DType::F32);
    if (node.hasInput(8)) inputs[8] = cast(inputs[8], DType::I32);
    return lowerAs("QLinearConv", node, inputs);
  });
}

Value nhwcMaxPool(const Node& node) {
  node.input(0, 3);
  return inLayout(bytesAt(node, 0), true, [&](Value x) { return lowerAs("MaxPool", node, {x}); });
}

Value qGemm(const Node& node) {
  auto operand = [&](size_t number, std::string_view transposed) {
    inputOfRank(node, number, 2);
    Encoding encoding = encodingAt(node, number);
    if (node.flag(transposed)) encoding.codes = swapLastAxes(encoding.codes);
    return encoding;
  };
  const Encoding a = operand(0, "transA");
  const Encoding b = operand(3, "transB");
  Value sums = centeredProduct(a, b);
  if (node.hasInput(6)) sums = sums + expandTo(cast(node.input(6), DType::I32), sums.shape());
  const Value y = timesScales(sums, a, b) * node.real("alpha");
  return node.hasInput(7) ? encoded(node, y, 7) : y;
}

Value plusBias(const Node& node, Value y, size_t bias, DType dtype) {
  return cast(node.hasInput(bias) ? y + expandTo(cast(node.input(bias), y.dtype()), y.shape()) : y, dtype);
}

Value matMulIntegerToFloat(const Node& node) {
  const Encoding a = {bytesAt(node, 0), node.optionalInput(4), node.input(2)};
  const Encoding b = {bytesAt(node, 1), node.optionalInput(5), node.input(3)};
  const Value product = centeredProduct(a, b);
  // The optimiser cannot tell the two scales apart, and gives them in the order in which they were multiplied.
  const Value scales = cast(a.scale, DType::F32) * cast(b.scale, DType::F32);
  const Value y =
      cast(product, DType::F32) * (scales.count() == 1 ? reshape(scales, {}) : expandTo(scales, product.shape()));
  return plusBias(node, y, 6, a.scale.dtype());
}

Value dynamicQuantizeMatMul(const Node& node) {
  const Value x = node.input(0);
  return plusBias(node, dynamicProduct(node, cast(x, DType::F32), encodingAt(node, 1)), 4, x.dtype());
}

}  // namespace

std::vector<Operator> qlinearOperators() {
  std::vector<Operator> all = {
      {"DynamicQuantizeMatMul", dynamicQuantizeMatMul},
      {"MatMulInteger16",
       [](const Node& node) { return matmul(cast(node.input(0), DType::I32), cast(node.input(1), DType::I32)); }},
      {"MatMulIntegerToFloat", matMulIntegerToFloat},
      {"NhwcMaxPool", nhwcMaxPool},
      {"QGemm", qGemm},
      {"QLinearAdd", [](const Node& node) { return encoded(node, decoded(node, 0) + decoded(node, 3), 6); }},
      unary("QLinearAveragePool", "AveragePool"),
      {"QLinearConcat", qLinearConcat},
      {"QLinearConv", convInEitherLayout},
      unary("QLinearGlobalAveragePool", "GlobalAveragePool"),
      unary("QLinearLeakyRelu", "LeakyRelu"),
      {"QLinearMul", [](const Node& node) { return encoded(node, decoded(node, 0) * decoded(node, 3), 6); }},
      unary("QLinearReduceMean", "ReduceMean"),
      unary("QLinearSigmoid", "Sigmoid"),
      unary("QLinearSoftmax", "Softmax"),
      {"QLinearWhere", qLinearWhere},
  };
  for (Operator& entry : all) entry.domain = kMicrosoftDomain;
  return all;
}

}  // namespace vmx::compiler
