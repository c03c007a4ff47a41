#include "compiler/ir/convolution.h"

#include "compiler/ir/constants.h"
#include "compiler/ir/views.h"

namespace vmx::compiler {
namespace {

constexpr int64_t kNarrowestPanel = 16;

/// The fewest panels, each as narrow as that allows: 96 features are two of 48.
Dim panelWidthFor(Dim features, int64_t widest) {
  if (!features.isConstant() || features == 0) return widest;
  return roundUp(ceilDiv(features, ceilDiv(features, widest)), kNarrowestPanel);
}

/// Of a matrix [groups * features, depth].
Value groupPanelsOf(Value matrix, int64_t groups, int64_t widest) {
  const Dim features = floorDiv(matrix.size(0), groups);
  const Dim width = panelWidthFor(features, widest);
  return pad(
      reshape(matrix, {groups, features, matrix.size(1)}), {groups, ceilDiv(features, width), matrix.size(1), width},
      [&](const Index& at) { return Index{at[0], at[1] * width + at[3], at[2]}; },
      scalar(matrix.graph(), matrix.dtype(), 0));
}

}  // namespace

Value convolution(Value image, Value weights, op::Conv window, const Shape& stops, int64_t groups) {
  Graph& graph = image.graph();
  // Transformed weights and sums take four times the room, so narrower panels keep them in the cache.
  const bool isNarrow =
      graph.backend == Backend::Cpu && graph.winograd && isFloat(image.dtype()) && suitsWinograd(window);
  const Value matrix = reshape(weights, {weights.size(0), elementCount(slice(weights.shape(), 1))});
  Value panels = groupPanelsOf(matrix, groups, isNarrow ? op::kPanelWidth / 2 : op::kPanelWidth);
  const Shape shape = join(join(Shape{image.size(0)}, stops), Shape{weights.size(0)});
  if (isFloat(image.dtype())) return graph.add(std::move(window), {image, panels}, {DType::F32, shape});
  panels = reindex(panels, join(replaced(panels.shape(), 2, floorDiv(panels.size(2), 4)), Shape{4}),
                   [](const Index& at) { return Index{at[0], at[1], at[2] * 4 + at[4], at[3]}; });
  return graph.add(std::move(window), {image, panels}, {DType::I32, shape});
}

bool suitsWinograd(const op::Conv& window) {
  return window.taps == Shape{3, 3} && window.strides == Shape{1, 1} && window.dilations == Shape{1, 1};
}

}  // namespace vmx::compiler
