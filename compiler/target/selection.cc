#include "compiler/target/selection.h"

#include "compiler/ir/arithmetic.h"
#include "compiler/ir/constants.h"
#include "compiler/ir/rewrite.h"
#include "compiler/ir/views.h"
#include "compiler/shape/proof.h"

namespace vmx::compiler {
namespace {

/// A panel's width is a multiple of this, which is a whole number of any target's vectors.
constexpr int64_t kNarrowestPanel = 16;
constexpr int64_t kFewestFeaturesForPanel = 4;

/// The fewest panels, each as narrow as that allows: 96 features are two of 48.
Dim panelWidthFor(Dim features, int64_t widest) {
  if (!features.isConstant() || features == 0 || widest < kNarrowestPanel) return widest;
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

/// [batch, features, outputs..., channels, taps...]
Value termsOf(const op::Conv& conv, Value image, Value weights, const Shape& result) {
  const int rank = image.rank();
  const Dim groupFeatures = floorDiv(weights.size(0), conv.groups);
  // The channels come before the features at first, so that with the channels last, the features are innermost.
  const Shape shape = join(join(Shape{result[0], weights.size(1)}, slice(result, 1)), slice(weights.shape(), 2));
  auto source = [&](const Index& at) {
    Index index = {at[0], floorDiv(at[2], groupFeatures) * weights.size(1) + at[1]};
    for (int axis = 0; axis < rank - 2; ++axis) {
      index.push_back(at[3 + axis] * conv.window.strides[axis] + at[rank + 1 + axis] * conv.window.dilations[axis] -
                      conv.window.before[axis]);
    }
    return index;
  };
  const Value terms =
      pad(image, shape, source, scalar(image.graph(), image.dtype(), 0)) *
      reindex(weights, shape, [&](const Index& at) { return join(Index{at[2], at[1]}, slice(at, rank + 1)); });
  return moveAxis(terms, 1, rank);
}

}  // namespace

Value Selection::addSums(const Attributes& attributes, std::vector<Value> operands, Type type) const {
  Graph& graph = result_.graph();
  std::vector<const Origin*> origins = graph.origins();
  if (!origins.empty()) {
    Origin origin = *origins.front();
    origin.operation = nameOf(op().attributes);
    origin.reasons = reasons_;
    if (op().is<op::Conv>() && origin.composite.empty()) origin.composite = "conv";
    origins.front() = graph.variantOf(std::move(origin));
  }
  const Value sums = graph.add(attributes, std::move(operands), std::move(type));
  if (sameAttributes(sums.op().attributes, attributes)) graph.relabel(sums, std::move(origins));
  return sums;
}

Value Selection::asReduction(DType dtype) const {
  const int rank = result_.rank();
  const auto* conv = op().as<op::Conv>();
  const Value a = cast(left(), dtype);
  const Value b = cast(right(), dtype);
  const Value terms = conv != nullptr ? termsOf(*conv, a, b, result_.shape())
                                      : unsqueeze(a, {rank - 1}) * unsqueeze(swapLastAxes(b), {rank - 2});
  return cast(addSums(op::Reduce{ScalarOp::Add}, {terms}, {dtype, result_.shape()}), result_.dtype());
}

bool Selection::isThin() const {
  const int64_t groups = op().as<op::Conv>()->groups;
  return groups > 1 && provablyLess(floorDiv(right().size(0), groups), kFewestFeaturesForPanel);
}

Value Selection::addPackedConv(Value image, Value weights, const op::Window& window, int64_t widestPanel,
                               const Shape& outputs) const {
  return addConvOfPanels(image, convPanelsOf(weights, widestPanel, bitsOf(image.dtype()) == 8 ? 4 : 1), window,
                         weights.size(0), outputs);
}

Value Selection::convPanelsOf(Value weights, int64_t widestPanel, int64_t depthGroup) const {
  const Value matrix = reshape(weights, {weights.size(0), elementCount(slice(weights.shape(), 1))});
  const Value panels = groupPanelsOf(matrix, op().as<op::Conv>()->groups, widestPanel);
  if (depthGroup == 1) return panels;
  return reindex(panels, join(replaced(panels.shape(), 2, floorDiv(panels.size(2), depthGroup)), Shape{depthGroup}),
                 [&](const Index& at) { return Index{at[0], at[1], at[2] * depthGroup + at[4], at[3]}; });
}

Value Selection::addConvOfPanels(Value image, Value panels, const op::Window& window, Dim features,
                                 const Shape& outputs) const {
  const bool isNarrow = isInteger(image.dtype()) && bitsOf(image.dtype()) < 32;
  const Shape shape =
      join(join(Shape{image.size(0)}, outputs.empty() ? slice(result_.shape(), 2) : outputs), Shape{features});
  return addSums(op::PackedConv{window}, {image, panels},
                 {isNarrow ? DType::I32 : accumulatorOf(image.dtype()), shape});
}

void selectKernels(Graph& graph, const std::function<Value(Selection&)>& select) {
  if (holdsAny<op::MatMul, op::Conv>(graph)) {
    Rewriter::run(graph, [&](const Op& old, Value rebuilt, const Rewriter&) {
      if (!old.is<op::MatMul, op::Conv>()) return Value();
      Selection selection(rebuilt);
      return select(selection);
    });
  }
  expandQuantization(graph);
}

void layOutAndFold(const PassRunner& run) {
  // A formula along the channels is one along rows once they come last.
  run("carry-layouts", [](Graph& graph) {
    if (carryLayouts(graph)) findComposites(graph);
  });
  run("transpose-once", transposeOnce);
  run("fold-constants", [](Graph& graph) { foldConstants(graph, kMaxElements); });
}

Value channelsLast(Value x) { return moveAxis(x, 1, x.rank() - 1); }
Value channelsFirst(Value x) { return moveAxis(x, x.rank() - 1, 1); }

}  // namespace vmx::compiler
