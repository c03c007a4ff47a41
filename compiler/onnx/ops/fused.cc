// The norms, activations and matmuls into which ONNX Runtime's optimiser merges several nodes.

#include "compiler/onnx/model/runtime_schemas.h"
#include "compiler/onnx/operators.h"
#include "compiler/onnx/ops/floats.h"
#include "compiler/onnx/ops/heads.h"
#include "compiler/onnx/ops/named_activations.h"
#include "compiler/onnx/ops/quantization.h"

namespace vmx::compiler {
namespace {

/// x plus an input that has a number for each element of its last axis, if the node has that input.
Value plusRow(const Node& node, Value x, size_t number) {
  if (!node.hasInput(number)) return x;
  return x + conform(cast(node.input(number), x.dtype()), {x.size(-1)}, fmt::format("its input {}", number));
}

Value scaledNorm(const Node& node, Value x, size_t scale, bool centered) {
  const Value y = normalize(x, x.rank() - 1, node.real("epsilon"), centered);
  return y * conform(cast(node.input(scale), x.dtype()), {x.size(-1)}, "its scale");
}

Results skipNormalization(const Node& node, bool centered) {
  const Value x = node.input(0, 1);
  const Value total = plusRow(node, widened(x) + expandTo(widened(node.input(1)), x.shape()), centered ? 4 : 3);
  const Value y = scaledNorm(node, total, 2, centered);
  const std::vector<int> last = {x.rank() - 1};
  const Value average =
      centered ? mean(total, last, true) : full(node.graph(), {total.dtype(), replaced(x.shape(), last[0], 1)}, 0);
  const Value inverse = 1 / sqrt(mean((total - average) * (total - average), last, true) + node.real("epsilon"));
  return {cast(centered ? plusRow(node, y, 3) : y, x.dtype()), cast(average, DType::F32), cast(inverse, DType::F32),
          cast(total, x.dtype())};
}

Results simplifiedLayerNormalization(const Node& node) {
  const Value x = widened(node.input(0));
  const Value scale = node.input(1);
  const int axis = node.axis(node.integer("axis"), x.rank());
  const double epsilon = node.real("epsilon");
  const Value y = normalize(x, axis, epsilon, false) * expandTo(cast(scale, x.dtype()), x.shape());
  const Value inverse = 1 / sqrt(mean(x * x, axesFrom(axis, x.rank()), true) + epsilon);
  return {cast(y, scale.dtype()), cast(inverse, node.dtype("stash_type"))};
}

/// In the quantised form, the inputs 2 to 6 are codes. Their scales follow from input 8 on, and then their zero points.
Results embedLayerNormalization(const Node& node, bool isQuantized) {
  auto numbers = [&](Value x, size_t number) {
    if (!isQuantized) return widened(x);
    if (isFloat(x.dtype())) node.fail({"its input {} must hold integers", number});
    return dequantize({x, node.scalarInput(number + 11), cast(node.scalarInput(number + 6), DType::F32)});
  };
  const Value ids = inputOfRank(node, 0, 2);
  const Value words = inputOfRank(node, 2, 2);
  auto rows = [&](size_t table, Value positions) {
    const Value fitting = conform(node.input(table), {node.input(table, 1).size(0), words.size(1)}, "a table");
    return numbers(rowsAt(fitting, expandTo(positions, ids.shape())), table);
  };
  auto row = [&](size_t number) {
    return numbers(conform(node.input(number), {words.size(1)}, fmt::format("its input {}", number)), number);
  };
  const Value positions = !isQuantized && node.hasInput(8) ? node.input(8) : iota(node.graph(), {ids.size(1)}, 0);
  Value total = numbers(take(words, ids, 0), 2) + rows(3, positions);
  if (node.hasInput(1)) total = total + rows(4, node.input(1));
  const Value lengths =
      node.hasInput(7) ? sum(cast(equal(conform(node.input(7), ids.shape(), "its mask"), 1), DType::I32), {1}, false)
                       : full(node.graph(), {DType::I32, {ids.size(0)}}, 0);
  Value y = normalize(total, 2, node.real("epsilon"), true) * cast(row(5), total.dtype());
  if (node.hasInput(6)) y = y + cast(row(6), total.dtype());
  const DType dtype = isQuantized ? DType::F32 : words.dtype();
  return {cast(y, dtype), lengths, cast(total, dtype)};
}

Operator biasedActivation(std::string_view name, Value (*apply)(Value x, const Node& node)) {
  auto lower = [apply](const Node& node) {
    const Value x = node.input(0, node.hasInput(1) ? 1 : 0);
    return cast(apply(plusRow(node, widened(x), 1), node), x.dtype());
  };
  return {name, lower, kMicrosoftDomain};
}

Value fusedMatMul(const Node& node) {
  auto operand = [&](size_t number, const std::string& letter) {
    Value x = node.input(number, node.flag("transBatch" + letter) ? 3 : 1);
    if (node.flag("transBatch" + letter)) x = moveAxis(x, 0, x.rank() - 2);
    return node.flag("trans" + letter) && x.rank() > 1 ? swapLastAxes(x) : x;
  };
  const Value product = matmul(widened(operand(0, "A")), widened(operand(1, "B")));
  return cast(product * node.real("alpha"), node.input(0).dtype());
}

/// Applies the attribute `activation`. A parameter that is missing has its default.
Value activated(const Node& node, Value y, std::optional<double> alpha, std::optional<double> beta) {
  if (!node.text("activation").empty()) {
    const NamedActivation& activation = activationNamed(node, node.text("activation"));
    y = activation.apply(y, alpha.value_or(activation.alpha.value_or(0)), beta.value_or(activation.beta.value_or(0)));
  }
  return cast(y, node.input(0).dtype());
}

std::vector<Value> firstThreeWidened(const Node& node) {
  const Value x = widened(node.input(0));
  return {x, cast(node.input(1), x.dtype()), node.hasInput(2) ? cast(node.input(2), x.dtype()) : Value()};
}

Value fusedConv(const Node& node) {
  Value y = lowerAs("Conv", node, firstThreeWidened(node));
  if (node.hasInput(3)) y = y + conform(cast(node.input(3), y.dtype()), y.shape(), "its addend");
  const std::vector<float> given = node.reals("activation_params");
  auto parameter = [&](size_t number) {
    return number < given.size() ? std::optional<double>(given[number]) : std::nullopt;
  };
  return activated(node, y, parameter(0), parameter(1));
}

Value fusedGemm(const Node& node) {
  auto parameter = [&](std::string_view name) {
    return node.has(name) ? std::optional(node.real(name)) : std::nullopt;
  };
  return activated(node, lowerAs("Gemm", node, firstThreeWidened(node)), parameter("activation_alpha"),
                   parameter(node.has("activation_gamma") ? "activation_gamma" : "activation_beta"));
}

}  // namespace

std::vector<Operator> fusedOperators() {
  auto gelu = [](Value x, const Node&) { return map(ScalarOp::Gelu, {x}); };
  return {
      biasedActivation("BiasGelu", gelu),
      biasedActivation("FastGelu", [](Value x, const Node&) { return geluByTanh(x); }),
      biasedActivation("Gelu", gelu),
      biasedActivation("QuickGelu", [](Value x, const Node& node) { return x * sigmoid(x * node.real("alpha")); }),
      {"EmbedLayerNormalization", [](const Node& node) { return embedLayerNormalization(node, false); },
       kMicrosoftDomain},
      {"FusedConv", fusedConv, kMicrosoftDomain},
      {"FusedGemm", fusedGemm, kMicrosoftDomain},
      {"QEmbedLayerNormalization", [](const Node& node) { return embedLayerNormalization(node, true); },
       kMicrosoftDomain},
      {"TransposeMatMul", fusedMatMul, kMicrosoftDomain},
      {"FusedMatMul", fusedMatMul, kMicrosoftDomain},
      {"SimplifiedLayerNormalization", simplifiedLayerNormalization},
      {"SkipLayerNormalization", [](const Node& node) { return skipNormalization(node, true); }, kMicrosoftDomain},
      {"SkipSimplifiedLayerNormalization", [](const Node& node) { return skipNormalization(node, false); },
       kMicrosoftDomain},
  };
}

}  // namespace vmx::compiler
