// The norms, activations and matmuls into which ONNX Runtime's optimiser merges several nodes.

#include "compiler/onnx/model/runtime_schemas.h"
#include "compiler/onnx/operators.h"
#include "compiler/onnx/ops/floats.h"
#include "compiler/onnx/ops/heads.h"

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
  return {cast(centered ? plusRow(node, y, 3) : y, x.dtype()), {}, {}, cast(total, x.dtype())};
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

Results embedLayerNormalization(const Node& node) {
  const Value ids = inputOfRank(node, 0, 2);
  const Value words = inputOfRank(node, 2, 2);
  auto rows = [&](size_t table, Value positions) {
    const Value fitting = conform(node.input(table), {node.input(table, 1).size(0), words.size(1)}, "a table");
    return widened(rowsAt(fitting, expandTo(positions, ids.shape())));
  };
  Value total =
      widened(take(words, ids, 0)) + rows(3, node.hasInput(8) ? node.input(8) : iota(node.graph(), {ids.size(1)}, 0));
  if (node.hasInput(1)) total = total + rows(4, node.input(1));
  const Value lengths =
      node.hasInput(7) ? sum(cast(equal(conform(node.input(7), ids.shape(), "its mask"), 1), DType::I32), {1}, false)
                       : full(node.graph(), {DType::I32, {ids.size(0)}}, 0);
  const Value y = plusRow(node, scaledNorm(node, total, 5, true), 6);
  return {cast(y, words.dtype()), lengths, cast(total, words.dtype())};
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

}  // namespace

std::vector<Operator> fusedOperators() {
  auto gelu = [](Value x, const Node&) { return map(ScalarOp::Gelu, {x}); };
  return {
      biasedActivation("BiasGelu", gelu),
      biasedActivation("FastGelu", [](Value x, const Node&) { return geluByTanh(x); }),
      biasedActivation("Gelu", gelu),
      biasedActivation("QuickGelu", [](Value x, const Node& node) { return x * sigmoid(x * node.real("alpha")); }),
      {"EmbedLayerNormalization", embedLayerNormalization, kMicrosoftDomain},
      {"FusedMatMul", fusedMatMul, kMicrosoftDomain},
      {"SimplifiedLayerNormalization", simplifiedLayerNormalization},
      {"SkipLayerNormalization", [](const Node& node) { return skipNormalization(node, true); }, kMicrosoftDomain},
      {"SkipSimplifiedLayerNormalization", [](const Node& node) { return skipNormalization(node, false); },
       kMicrosoftDomain},
  };
}

}  // namespace vmx::compiler
