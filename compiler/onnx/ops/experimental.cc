// The operators that ONNX once had on trial, and that old models still hold.

#include "compiler/onnx/operators.h"
#include "compiler/onnx/ops/floats.h"
#include "compiler/onnx/ops/heads.h"
#include "compiler/onnx/ops/named_activations.h"

namespace vmx::compiler {
namespace {

Operator withTwoFactors(std::string_view name) {
  return {name, [name](const Node& node) {
            const Value y = activationNamed(node, std::string(name))
                                .apply(widened(node.input(0)), node.real("alpha"), node.real("beta"));
            return cast(y, node.input(0).dtype());
          }};
}

/// The border is left, top, right and bottom. A `scale` gives the height and the width instead of the last two.
Value crop(const Node& node) {
  Value x = inputOfRank(node, 0, 4);
  const std::vector<int64_t> border = node.integers("border");
  const std::vector<int64_t> sizes = node.integers("scale");
  if (border.size() != 4 || (!sizes.empty() && sizes.size() != 2))
    node.fail("'border' needs four numbers, and 'scale' two or none");
  for (const int axis : {2, 3}) {
    const Dim start = node.asSize(border[3 - axis], "a border");
    const Dim count = node.asSize(
        sizes.empty() ? x.size(axis) - start - node.asSize(border[5 - axis], "a border") : sizes[axis - 2], "a size");
    node.require(isAtMost(start + count, x.size(axis)),
                 {"it reaches past its input of shape {}", node.input(0).shape()});
    x = slice(x, axis, start, count);
  }
  return x;
}

Value imageScaler(const Node& node) {
  const Value x = inputOfRank(node, 0, 4);
  const Value scaled = widened(x) * node.real("scale");
  if (node.reals("bias").empty()) return cast(scaled, x.dtype());
  const Value bias = conform(vectorOf(node.graph(), DType::F32, node.reals("bias")), {x.size(1)}, "'bias'");
  return cast(scaled + unsqueeze(cast(bias, scaled.dtype()), {1, 2}), x.dtype());
}

}  // namespace

std::vector<Operator> experimentalOperators() {
  return {
      withTwoFactors("Affine"),
      {"Crop", crop},
      {"DynamicSlice", [](const Node& node) { return lowerAs("Slice", node, node.inputs()); }},
      {"ImageScaler", imageScaler},
      withTwoFactors("ParametricSoftplus"),
      {"Scale", [](const Node& node) { return node.input(0) * node.real("scale"); }},
      withTwoFactors("ScaledTanh"),
  };
}

}  // namespace vmx::compiler
