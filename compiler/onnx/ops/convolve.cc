// A dense float32 convolution is op::Conv between two transposing views. Groups with too few features to fill a vector,
// and other dtypes, are summed directly.

#include "compiler/onnx/ops/convolve.h"

#include "compiler/ir/convolution.h"
#include "compiler/ir/quantized.h"
#include "compiler/ir/scoped_origins.h"
#include "compiler/shape/proof.h"

namespace vmx::compiler {
namespace {

constexpr int64_t kFewestFeaturesForProduct = 4;

/// The current origins, marked as a composite unless they are part of a user's.
std::vector<const Origin*> originsAsComposite(Graph& graph, const std::string& name) {
  if (graph.origins().empty() || !graph.origins().front()->composite.empty()) return graph.origins();
  Origin origin = *graph.origins().front();
  origin.composite = name;
  return {graph.newOrigin(std::move(origin))};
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

op::Conv windowOf(const Slides& slides) {
  op::Conv window = {.taps = each(slides, &Slide::taps), .before = each(slides, &Slide::before)};
  for (const Slide& slide : slides) {
    window.strides.emplace_back(slide.stride);
    window.dilations.emplace_back(slide.dilation);
  }
  return window;
}

bool isThin(Value weights, int64_t groups) {
  return groups > 1 && provablyLess(floorDiv(weights.size(0), groups), kFewestFeaturesForProduct);
}

/// The same sums by an integer kernel, if both operands were dequantised or centred. Channels are last.
Value convolveCodes(Value image, Value weights, const Slides& slides, int64_t groups) {
  const std::optional<Quantized> a = asQuantized(image);
  const std::optional<Quantized> b = asQuantized(weights);
  if (!a || !b || !suitIntegerKernels(*a, *b, 0) || (groups > 1 && floorMod(weights.size(-1), 4) != 0)) return {};
  return integerConvolution(*a, *b, windowOf(slides), each(slides, &Slide::stops), groups);
}

}  // namespace

Value convolve(Value image, Value weights, Value bias, const Slides& slides, int64_t groups) {
  const Dim groupFeatures = floorDiv(weights.size(0), groups);
  const int last = image.rank() - 1;
  const Value pixels = moveAxis(image, 1, last);
  const Value filters = moveAxis(weights, 1, last);
  Value sums = isThin(weights, groups) ? Value() : convolveCodes(pixels, filters, slides, groups);
  if (!sums && (isThin(weights, groups) || image.dtype() != DType::F32)) {
    const ScopedOrigins label(image.graph(), originsAsComposite(image.graph(), "conv"));
    return addBias(sumWindows(image, weights, slides, groupFeatures), bias);
  }
  if (!sums) sums = convolution(pixels, filters, windowOf(slides), each(slides, &Slide::stops), groups);
  return moveAxis(bias ? sums + bias : sums, last, 1);
}

Value spreadPixels(Value image, Value weights, int64_t groups) {
  const int axes = image.rank() - 2;
  const Dim channels = floorDiv(weights.size(0), groups);
  const Dim features = weights.size(1);
  const Shape window = slice(weights.shape(), 2);
  const Dim taps = elementCount(window);
  const Shape sizes = slice(image.shape(), 2);

  // A pointwise convolution with a feature for each group, tap and feature, in that order.
  const Value matrix = transpose(reshape(weights, {groups, channels, features, taps}), {0, 3, 2, 1});
  Slides points;
  for (const Dim size : sizes) points.push_back({.size = size, .taps = 1, .stops = size});
  const Value spread = convolve(image, reshape(matrix, join(Shape{groups * taps * features, channels}, Shape(axes, 1))),
                                {}, points, groups);
  return reindex(spread, join(Shape{image.size(0), groups * features}, join(window, sizes)), [&](const Index& at) {
    const Dim group = groups == 1 ? 0 : floorDiv(at[1], features);
    const Dim feature = (group * (taps - 1) + flatten(slice(at, 2, 2 + axes), window)) * features + at[1];
    return join(Index{at[0], feature}, slice(at, 2 + axes));
  });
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
