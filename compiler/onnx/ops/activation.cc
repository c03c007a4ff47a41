// Activation functions.

#include <cmath>
#include <numbers>

#include "compiler/onnx/operators.h"
#include "compiler/onnx/ops/floats.h"

namespace vmx::compiler {
namespace {

Operator activation(std::string_view name, Value (*apply)(Value x, const Node& node)) {
  return {name, [apply](const Node& node) { return cast(apply(asReal(node.input(0)), node), node.input(0).dtype()); }};
}

Value elu(Value x, const Node& node) { return where(x < 0, node.real("alpha") * expm1(x), x); }

Value celu(Value x, const Node& node) {
  const double alpha = node.real("alpha");
  return max(x, 0) + min(alpha * expm1(x / alpha), 0);
}

Value gelu(Value x, const Node& node) {
  const std::string form = node.text("approximate");
  if (form == "none") return map(ScalarOp::Gelu, {x});
  if (form != "tanh") node.fail({"'approximate' is '{}', but must be 'none' or 'tanh'", form});
  return geluByTanh(x);
}

Value shrink(Value x, const Node& node) {
  const double bias = node.real("bias");
  return where(x < -node.real("lambd"), x + bias, where(x > node.real("lambd"), x - bias, 0));
}

Value clip(const Node& node) {
  Value x = node.input(0);
  if (node.opset() < 11) return min(max(x, node.real("min")), node.real("max"));
  if (node.hasInput(1)) x = max(x, node.scalarInput(1));
  return node.hasInput(2) ? min(x, node.scalarInput(2)) : x;
}

Value parametricRelu(const Node& node) {
  const Value x = node.input(0);
  return where(x < 0, x * expandTo(node.input(1), x.shape()), x);
}

}  // namespace

Value geluByTanh(Value x) {
  // 1 + tanh(u) would cancel for negative x; it is 2 / (1 + exp(-2 u)).
  return x / (1 + exp(-2 * std::sqrt(2 / std::numbers::pi) * (x + 0.044715 * (x * x * x))));
}

std::vector<Operator> activationOperators() {
  return {
      activation("Celu", celu),
      activation("Elu", elu),
      activation("Gelu", gelu),
      activation("HardSigmoid",
                 [](Value x, const Node& node) { return hardSigmoid(x, node.real("alpha"), node.real("beta")); }),
      activation("HardSwish", [](Value x, const Node&) { return x * hardSigmoid(x, 1.0 / 6, 0.5); }),
      activation("LeakyRelu", [](Value x, const Node& node) { return where(x < 0, x * node.real("alpha"), x); }),
      activation("Mish", [](Value x, const Node&) { return x * tanh(softplus(x)); }),
      activation("Selu", [](Value x, const Node& node) { return node.real("gamma") * elu(x, node); }),
      activation("Shrink", shrink),
      activation("Sigmoid", [](Value x, const Node&) { return sigmoid(x); }),
      activation("Softplus", [](Value x, const Node&) { return softplus(x); }),
      activation("Softsign", [](Value x, const Node&) { return x / (1 + abs(x)); }),
      activation("ThresholdedRelu", [](Value x, const Node& node) { return where(x > node.real("alpha"), x, 0); }),
      {"Clip", clip},
      {"PRelu", parametricRelu},
      {"Relu", [](const Node& node) { return max(node.input(0), 0); }},
  };
}

}  // namespace vmx::compiler
