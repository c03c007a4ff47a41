#include "compiler/ir/convolution.h"

#include "compiler/ir/constants.h"
#include "compiler/ir/views.h"

namespace vmx::compiler {
namespace {

constexpr int64_t kNarrowestPanel = 16;

/// The fewest panels, each as narrow as that allows: 96 features are two of 48.
Dim panelWidthFor(Dim features) {
  if (!features.isConstant() || features == 0) return op::kPanelWidth;
  return roundUp(ceilDiv(features, ceilDiv(features, op::kPanelWidth)), kNarrowestPanel);
}

}  // namespace

Value convolution(Value image, Value weights, op::Conv window, const Shape& stops, int64_t groups) {
  const Value matrix = reshape(weights, {weights.size(0), elementCount(slice(weights.shape(), 1))});
  const Shape shape = join(join(Shape{image.size(0)}, stops), Shape{weights.size(0)});
  return image.graph().add(std::move(window), {image, convolutionPanels(matrix, groups)}, {DType::F32, shape});
}

Value convolutionPanels(Value matrix, int64_t groups) {
  const Dim features = floorDiv(matrix.size(0), groups);
  const Dim width = panelWidthFor(features);
  return pad(
      reshape(matrix, {groups, features, matrix.size(1)}), {groups, ceilDiv(features, width), matrix.size(1), width},
      [&](const Index& at) { return Index{at[0], at[1] * width + at[3], at[2]}; },
      scalar(matrix.graph(), matrix.dtype(), 0));
}

}  // namespace vmx::compiler
