// The convolutions, and Col2Im, which is the second half of a transposed one.

#include "compiler/ir/quantized.h"
#include "compiler/onnx/operators.h"
#include "compiler/onnx/ops/convolve.h"
#include "compiler/onnx/ops/floats.h"
#include "compiler/onnx/ops/interpolation.h"

namespace vmx::compiler {
namespace {

/// The number of groups that an attribute gives, which is required to divide `count`.
int64_t groupsOf(const Node& node, std::string_view attribute, Dim count) {
  const int64_t groups = node.integer(attribute, 1);
  if (groups < 1) node.fail({"its {} is {}, but must be positive", attribute, groups});
  node.require(isEqual(floorMod(count, groups), 0), {"{} channels cannot form {} equal groups", count, groups});
  return groups;
}

/// The weights, with the image's rank and the taps that kernel_shape states.
Value checkedWeights(const Node& node, Value weights, Value image) {
  if (weights.rank() != image.rank()) {
    node.fail({"weights of shape {} do not fit an input of shape {}", weights.shape(), image.shape()});
  }
  if (node.integers("kernel_shape").empty()) return weights;
  const std::vector<int64_t> taps = numbersPerAxis(node, "kernel_shape", image.rank() - 2, 1);
  return conform(weights, join(slice(weights.shape(), 0, 2), Shape(taps.begin(), taps.end())), "its weight");
}

Value withChannels(const Node& node, Value image, Dim channels) {
  node.require(isEqual(image.size(1), channels),
               {"its input of shape {} must have {} channels to fit its weights", image.shape(), channels});
  return conform(image, replaced(image.shape(), 1, channels), "its input");
}

Value biasOf(const Node& node, size_t input, Dim features) {
  return node.hasInput(input) ? widened(conform(node.input(input), {features}, "its bias")) : Value();
}

Value checkedConvolution(const Node& node, Value image, Value weights, Value bias) {
  weights = checkedWeights(node, weights, image);
  const int64_t groups = groupsOf(node, "group", weights.size(0));
  image = withChannels(node, image, weights.size(1) * groups);
  return convolve(image, weights, bias, slidesOver(node, slice(image.shape(), 2), slice(weights.shape(), 2)), groups);
}

Value conv(const Node& node) {
  const Value x = node.input(0, 3);
  const Value weights = node.input(1, 3);
  return cast(checkedConvolution(node, widened(x), widened(weights), biasOf(node, 2, weights.size(0))), x.dtype());
}

/// An input that holds one number, or one for each position of an axis of `like`, with like's shape.
Value alongAxis(const Node& node, size_t input, Value like, int axis) {
  const Value given = node.input(input);
  return expandTo(reshape(given, replaced(Shape(like.rank(), 1), axis, given.count())), like.shape());
}

/// The int32 sums, from the inputs of these numbers.
Value integerConvolution(const Node& node, size_t imageZero, size_t weight, size_t weightZero, Value bias) {
  const Value codes = node.input(weight, 3);
  const Value image = dequantize({node.input(0, 3), node.hasInput(imageZero) ? node.scalarInput(imageZero) : Value()});
  const Value weights =
      dequantize({codes, node.hasInput(weightZero) ? alongAxis(node, weightZero, codes, 0) : Value()});
  return checkedConvolution(node, image, weights, bias);
}

Value qLinearConv(const Node& node) {
  const Value sums = integerConvolution(node, 2, 3, 5, biasOf(node, 8, node.input(3, 3).size(0)));
  const Value scale = node.scalarInput(1) * alongAxis(node, 4, sums, 1) / node.scalarInput(6);
  const Value zero = node.scalarInput(7);
  const Value level = roundToEven(cast(sums, DType::F32) * scale) + cast(zero, DType::F32);
  const Interval range = rangeOf(zero.dtype());
  return cast(min(max(level, static_cast<double>(range.min)), static_cast<double>(range.max)), zero.dtype());
}

Value convTranspose(const Node& node) {
  Value x = widened(node.input(0, 3));
  const Value weights = checkedWeights(node, widened(node.input(1)), x);
  const int64_t groups = groupsOf(node, "group", weights.size(0));
  x = withChannels(node, x, weights.size(0));
  const Slides slides = slidesTaking(node, slice(x.shape(), 2), slice(weights.shape(), 2));
  const Value bias = biasOf(node, 2, weights.size(1) * groups);
  const bool isDense = std::ranges::all_of(slides, [](const Slide& slide) { return slide.dilation == 1; });
  const bool hasWholeStrides =
      std::ranges::all_of(slides, [](const Slide& slide) { return floorMod(slide.taps, slide.stride) == 0; });
  Value sums;
  if (isDense && groups > 1 && weights.size(0) == groups && weights.size(1) == 1) {
    sums = depthwiseTransposed(x, weights, slides);
  } else if (isDense && hasWholeStrides && 2 * x.rank() - 1 <= kMaxRank) {
    sums = transposedByPhases(x, weights, slides, groups);
  } else {
    sums = overlapAdd(spreadPixels(x, weights, groups), slides);
  }
  return cast(addBias(sums, bias), node.input(0).dtype());
}

/// A depthwise convolution over the past only, which also gives the samples that the next call needs.
Results causalConvWithState(const Node& node) {
  const Value x = node.input(0);
  if (x.rank() != 3) node.fail({"its input has shape {}, but must have rank 3", x.shape()});
  const Value weights = conform(node.input(1), {x.size(1), 1, node.input(1, 3).size(2)}, "its weight");
  const int64_t dilation = node.integer("dilation", 1);
  if (dilation < 1) node.fail({"its dilation is {}, but must be positive", dilation});
  node.require(isLess(0, weights.size(2)), {"its weights of shape {} are empty", weights.shape()});
  const std::string activation = node.has("activation") ? node.text("activation") : "none";
  if (activation != "none" && activation != "silu" && activation != "swish") {
    node.fail({"its activation is '{}', but must be none, silu or swish", activation});
  }

  const Shape kept = replaced(x.shape(), 2, max(weights.size(2) - 1, 0) * dilation);
  const Value past =
      node.hasInput(3) ? conform(node.input(3), kept, "its past_state") : full(node.graph(), {x.dtype(), kept}, 0);
  const Value all = concat({past, x}, 2);
  const Slide slide = {.size = all.size(2), .taps = weights.size(2), .outputs = x.size(2), .dilation = dilation};
  const Value terms = windowsOf(widened(all), {slide}, 0) * widened(weights);
  const Value y = addBias(reduceTrailing(ScalarOp::Add, terms, 3), biasOf(node, 2, x.size(1)));
  return {cast(activation == "none" ? y : y * sigmoid(y), x.dtype()), slice(all, 2, x.size(2), kept[2])};
}

/// The number of spatial axes, if possible from an operand or attribute that tells it while compiling.
Dim spatialRankOfCol2Im(const Node& node) {
  for (const char* name : {"strides", "dilations"}) {
    if (!node.integers(name).empty()) return std::ssize(node.integers(name));
  }
  if (!node.integers("pads").empty()) return std::ssize(node.integers("pads")) / 2;
  for (const size_t input : {1, 2}) {
    if (node.input(input).count().isConstant()) return node.input(input).count();
  }
  constexpr int kMostAxes = 5;
  const Dim rank = node.input(1).count();
  node.require(isWithin(rank, 1, kMostAxes + 1), {"its image has {} axes, but may have 1 to {}", rank, kMostAxes});
  return node.decide(rank - 1, kMostAxes) + 1;
}

Value col2Im(const Node& node) {
  const Value columns = node.input(0, 3);
  const Shape rank = {spatialRankOfCol2Im(node)};
  const Shape sizes = node.asShape(node.elements(conform(node.input(1), rank, "'image_shape'")));
  const Shape block = node.asShape(node.elements(conform(node.input(2), rank, "'block_shape'")));
  const Slides slides = slidesOver(node, sizes, block);
  const Shape taps = each(slides, &Slide::taps);
  const Shape outputs = each(slides, &Slide::outputs);
  const Dim channels = floorDiv(columns.size(1), max(elementCount(taps), 1));
  const Value fitted =
      conform(columns, {columns.size(0), channels * elementCount(taps), elementCount(outputs)}, "its input");
  return overlapAdd(reshape(fitted, join(Shape{columns.size(0), channels}, join(taps, outputs))), slides);
}

Value deformConv(const Node& node) {
  Value x = widened(node.input(0, 3));
  const Value weights = checkedWeights(node, widened(node.input(1)), x);
  const int64_t groups = groupsOf(node, "group", weights.size(0));
  x = withChannels(node, x, weights.size(1) * groups);
  const int64_t offsetGroups = groupsOf(node, "offset_group", x.size(1));
  const Slides slides = slidesOver(node, slice(x.shape(), 2), slice(weights.shape(), 2));
  const int rank = x.rank() - 2;
  const Shape window = each(slides, &Slide::taps);
  const Shape outputs = each(slides, &Slide::outputs);
  const Dim taps = elementCount(window);
  const Value offsets =
      widened(conform(node.input(2), join(Shape{x.size(0), offsetGroups * taps * rank}, outputs), "its offset"));

  // The channels of an offset group share their coordinates.
  const Shape shape = join(Shape{x.size(0), offsetGroups, floorDiv(x.size(1), offsetGroups), taps}, outputs);
  const Shape shared = replaced(shape, 2, 1);
  auto perTap = [&](Value values, int count, int number) {
    return reindex(values, shared, [&](const Index& at) {
      return join(Index{at[0], (at[1] * taps + at[3]) * count + number}, slice(at, 4));
    });
  };
  std::vector<AxisTaps> axes;
  for (int axis = 0; axis < rank; ++axis) {
    requireSamples(node, x, axis + 2, shape);
    const Value regular = tabulate(node.graph(), {x.dtype(), shared}, [&](const Index& at) {
      return slides[axis].position(at[4 + axis], unflatten(at[3], window)[axis]);
    });
    const Value place = regular + perTap(offsets, rank, axis);
    const Value low = floor(place);
    const Dim size = x.size(axis + 2);
    axes.push_back({axis + 2, {tapOrZero(low, 1 - (place - low), size), tapOrZero(low + 1, place - low, size)}});
  }
  const Index at = node.graph().scope().indices(shape);
  const Index index = join(Index{at[0], at[1] * shape[2] + at[2]}, Index(rank));
  Value samples = combineAll(ScalarOp::Add, weightedNeighbours(x, shape, index, axes));
  if (node.hasInput(4)) {
    const Value mask = conform(node.input(4), join(Shape{x.size(0), offsetGroups * taps}, outputs), "its mask");
    samples = samples * perTap(widened(mask), 1, 0);
  }
  const Value windows = reshape(samples, {x.size(0), groups, weights.size(1) * taps, elementCount(outputs)});
  const Value bias = biasOf(node, 3, weights.size(0));
  return cast(addBias(multiplyWindows(windows, weights, outputs), bias), node.input(0).dtype());
}

}  // namespace

std::vector<Operator> convolutionOperators() {
  return {
      {"CausalConvWithState", causalConvWithState},
      {"Col2Im", col2Im},
      {"Conv", conv},
      {"ConvInteger", [](const Node& node) { return integerConvolution(node, 2, 1, 3, {}); }},
      {"ConvTranspose", convTranspose},
      {"DeformConv", deformConv},
      {"QLinearConv", qLinearConv},
  };
}

}  // namespace vmx::compiler
