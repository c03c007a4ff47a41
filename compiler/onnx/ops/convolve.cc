// A convolution is the product of its weights and a view of its windows, which the product packs as it goes. So that
// this packing copies whole vectors, the image is first unfolded along every spatial axis but the first: then each tap
// sees all pixels in one run. Groups with too few features to fill a product's tile are summed directly.

#include "compiler/onnx/ops/convolve.h"

#include "compiler/shape/proof.h"

namespace vmx::compiler {
namespace {

constexpr int64_t kFewestFeaturesForProduct = 4;

/// Marks the ops that are added while it lives as a composite, unless they are part of a user's.
class CompositeLabel {
 public:
  CompositeLabel(Graph& graph, const std::string& name) : graph_(graph), before_(graph.origins()) {
    if (before_.empty() || !before_.front()->composite.empty()) return;
    Origin origin = *before_.front();
    origin.composite = name;
    graph.setOrigins({graph.newOrigin(std::move(origin))});
  }
  CompositeLabel(const CompositeLabel&) = delete;
  CompositeLabel& operator=(const CompositeLabel&) = delete;
  ~CompositeLabel() { graph_.setOrigins(std::move(before_)); }

 private:
  Graph& graph_;
  std::vector<const Origin*> before_;
};

/// [batch, channels, inner taps, phases, rows * inner stops], where "inner" is all spatial axes after the first. The
/// padded rows are sorted by their remainder of the stride, the phase, so that a tap's rows follow one another.
Value unfoldInnerAxes(Value image, const Slides& slides) {
  const Slide& first = slides[0];
  const Shape taps = slice(each(slides, &Slide::taps), 1);
  const Shape stops = slice(each(slides, &Slide::stops), 1);
  const Dim phases = min(first.span(), first.stride);
  const Dim rows = first.stops + floorDiv(first.span() - 1, first.stride);
  const size_t phaseAxis = 2 + taps.size();
  auto source = [&](const Index& at) {
    Index index = {at[0], at[1], at[phaseAxis + 1] * first.stride + at[phaseAxis] - first.before};
    for (size_t axis = 1; axis < slides.size(); ++axis) {
      index.push_back(slides[axis].position(at[phaseAxis + 1 + axis], at[1 + axis]));
    }
    return index;
  };
  const Shape shape = join(join(slice(image.shape(), 0, 2), taps), join(Shape{phases, rows}, stops));
  return reshape(pad(image, shape, source, scalar(image.graph(), image.dtype(), 0)),
                 {image.size(0), image.size(1), elementCount(taps), phases, rows * elementCount(stops)});
}

/// [batch, groups, depth, pixels]
Value windowMatrix(Value unfolded, const Slides& slides, int64_t groups, Dim groupChannels) {
  const Slide& first = slides[0];
  const Shape stops = each(slides, &Slide::stops);
  const Shape depth = {groupChannels, first.taps, unfolded.size(2)};
  return reindex(unfolded, {unfolded.size(0), groups, elementCount(depth), elementCount(stops)}, [&](const Index& at) {
    const Index tap = unflatten(at[2], depth);
    const Dim row = tap[1] * first.dilation;
    return Index{at[0], at[1] * groupChannels + tap[0], tap[2], floorMod(row, first.stride),
                 floorDiv(row, first.stride) * elementCount(slice(stops, 1)) + at[3]};
  });
}

Value sumWindows(Value image, Value weights, const Slides& slides, Dim groupFeatures) {
  const int rank = image.rank();
  const Shape result = join(Shape{image.size(0), weights.size(0)}, each(slides, &Slide::stops));
  const Shape shape = join(result, slice(weights.shape(), 1));
  auto source = [&](const Index& at) {
    Index index = {at[0], floorDiv(at[1], groupFeatures) * weights.size(1) + at[rank]};
    for (int axis = 2; axis < rank; ++axis) index.push_back(slides[axis - 2].position(at[axis], at[rank - 1 + axis]));
    return index;
  };
  const Value windows = pad(image, shape, source, scalar(image.graph(), image.dtype(), 0));
  const Value factors = reindex(weights, shape, [&](const Index& at) { return join(Index{at[1]}, slice(at, rank)); });
  return reduceTrailing(ScalarOp::Add, windows * factors, rank);
}

}  // namespace

Value convolve(Value image, Value weights, Value bias, const Slides& slides, int64_t groups) {
  const Dim groupFeatures = floorDiv(weights.size(0), groups);
  const bool isThin = groups > 1 && provablyLess(groupFeatures, kFewestFeaturesForProduct);
  const Value source = isThin ? image : unfoldInnerAxes(image, slides);
  const CompositeLabel label(image.graph(), "conv");
  if (isThin) return addBias(sumWindows(source, weights, slides, groupFeatures), bias);
  const Value windows = windowMatrix(source, slides, groups, weights.size(1));
  return addBias(multiplyWindows(windows, weights, each(slides, &Slide::stops)), bias);
}

Value multiplyWindows(Value windows, Value weights, const Shape& stops) {
  const Dim groups = windows.size(1);
  const Value rows = reshape(weights, {groups, floorDiv(weights.size(0), groups), windows.size(2)});
  return reshape(matmul(rows, windows), join(Shape{windows.size(0), weights.size(0)}, stops));
}

Value addBias(Value image, Value bias) {
  if (!bias) return image;
  return image + reindex(bias, image.shape(), [](const Index& at) { return Index{at[1]}; });
}

}  // namespace vmx::compiler
