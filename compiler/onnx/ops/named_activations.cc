#include "compiler/onnx/ops/named_activations.h"

#include <algorithm>
#include <array>
#include <cctype>

#include "compiler/onnx/ops/floats.h"

namespace vmx::compiler {
namespace {

Value elu(Value x, double alpha, double) { return where(x < 0, alpha * expm1(x), x); }

constexpr auto kActivations = std::to_array<NamedActivation>({
    {"affine", 1, 0, [](Value x, double a, double b) { return a * x + b; }},
    {"clip", -kInfinity, kInfinity, [](Value x, double a, double b) { return min(max(x, a), b); }},
    {"elu", 1, {}, elu},
    {"gelu", {}, {}, [](Value x, double, double) { return geluByTanh(x); }},
    {"hardsigmoid", 0.2, 0.5, hardSigmoid},
    {"hardswish", {}, {}, [](Value x, double, double) { return x * hardSigmoid(x, 1.0 / 6, 0.5); }},
    {"identity", {}, {}, [](Value x, double, double) { return x; }},
    {"leakyrelu", 0.01, {}, [](Value x, double a, double) { return where(x < 0, a * x, x); }},
    {"parametricsoftplus", 1, 1, [](Value x, double a, double b) { return a * softplus(b * x); }},
    {"relu", {}, {}, [](Value x, double, double) { return max(x, 0); }},
    {"scaledtanh", 1, 1, [](Value x, double a, double b) { return a * tanh(b * x); }},
    {"selu", 1.67326319217681884765625, 1.05070102214813232421875,
     [](Value x, double a, double b) { return b * elu(x, a, b); }},
    {"sigmoid", {}, {}, [](Value x, double, double) { return sigmoid(x); }},
    {"silu", {}, {}, [](Value x, double, double) { return x * sigmoid(x); }},
    {"softplus", {}, {}, [](Value x, double, double) { return softplus(x); }},
    {"softsign", {}, {}, [](Value x, double, double) { return x / (1 + abs(x)); }},
    {"tanh", {}, {}, [](Value x, double, double) { return tanh(x); }},
    {"thresholdedrelu", 1, {}, [](Value x, double a, double) { return where(x <= a, 0, x); }},
});

}  // namespace

const NamedActivation& activationNamed(const Node& node, std::string name) {
  for (char& letter : name) letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  const auto* found = std::ranges::find(kActivations, name, &NamedActivation::name);
  if (found == kActivations.end()) node.fail({"there is no activation '{}'", name});
  return *found;
}

}  // namespace vmx::compiler
