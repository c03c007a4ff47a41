// The operators that ONNX once had on trial, or that ONNX Runtime had before ONNX, and that old models still hold.

#include "compiler/onnx/model/runtime_schemas.h"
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

Value distances(const Node& node) {
  const std::string metric = node.text("metric");
  if (metric != "euclidean" && metric != "sqeuclidean") node.refuse({"the metric '{}'", metric});
  const Value a = widened(inputOfRank(node, 0, 2));
  const Value b = cast(inputOfRank(node, 1, 2), a.dtype());
  const Value difference = unsqueeze(a, {1}) - conform(b, {b.size(0), a.size(1)}, "its input 1");
  const Value squares = sum(difference * difference, {2}, false);
  return cast(metric == "euclidean" ? sqrt(squares) : squares, node.input(0).dtype());
}

Value rangeWithOptionalStep(const Node& node) {
  const DType dtype = node.input(0).dtype();
  if (bitsOf(dtype) < 16 || isUnsigned(dtype)) node.refuse({"a range of {}", nameOf(dtype)});
  return lowerAs("Range", node,
                 {node.input(0), cast(node.input(1), dtype),
                  node.hasInput(2) ? cast(node.input(2), dtype) : scalar(node.graph(), dtype, 1)});
}

/// As ONNX took it up in that opset.
Operator adopted(std::string_view name, int opset) {
  return {name, [=](const Node& node) { return lowerAs(name, node, node.inputs(), opset); }, kMicrosoftDomain};
}

}  // namespace

std::vector<Operator> experimentalOperators() {
  return {
      withTwoFactors("Affine"),
      {"CDist", distances, kMicrosoftDomain},
      {"Crop", crop},
      {"ExpandDims", [](const Node& node) { return lowerAs("Unsqueeze", node, node.inputs()); }, kMicrosoftDomain},
      adopted("GatherND", 12),
      adopted("GridSample", 16),
      {"Range", rangeWithOptionalStep, kMicrosoftDomain},
      adopted("Trilu", 14),
      {"DynamicSlice", [](const Node& node) { return lowerAs("Slice", node, node.inputs()); }},
      {"ImageScaler", imageScaler},
      withTwoFactors("ParametricSoftplus"),
      {"Scale", [](const Node& node) { return node.input(0) * node.real("scale"); }},
      withTwoFactors("ScaledTanh"),
  };
}

}  // namespace vmx::compiler
