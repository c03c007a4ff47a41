// Both work over [boxes, channels, rows, columns, samples down, samples across]. Where the number of samples depends on
// the box, every box takes as many steps as the largest, and the spare ones count for nothing.

#include "compiler/onnx/ops/region_pooling.h"

#include <limits>

#include "compiler/onnx/ops/floats.h"
#include "compiler/onnx/ops/interpolation.h"
#include "compiler/onnx/ops/sliding_window.h"

namespace vmx::compiler {
namespace {

constexpr int kResultRank = 4;
constexpr int kRank = 6;

Value imageOf(const Node& node) {
  const Value x = node.input(0);
  if (x.rank() != kResultRank) node.fail({"its input has shape {}, but must have rank 4", x.shape()});
  return x;
}

Value perBox(Value values) { return reshape(values, replaced(Shape(kRank, 1), 0, values.size(0))); }

/// 0, 1, ... along one axis.
Value counting(Graph& graph, DType dtype, int axis, Dim count) {
  return cast(iota(graph, replaced(Shape(kRank, 1), axis, count), axis), dtype);
}

AxisTaps imageTaps(Value numbers, Dim batch) {
  const Value number = cast(numbers, DType::I64);
  const Value limit = fromSize(numbers.graph(), batch);
  const Value valid = checked(number, (number >= 0) & (number < limit),
                              "the batch index {} is out of range for a batch of {}", {number, limit});
  return {0, {{.position = perBox(valid)}}};
}

/// The largest of some whole numbers, and at least 1.
Dim mostSamples(const Node& node, Value counts) {
  constexpr double kMostSamples = 1 << 20;
  const Value valid = checked(counts, counts <= kMostSamples, "a box is too large, or is not a number");
  return max(node.elements(max(reduce(ScalarOp::Max, valid, axesFrom(0, kRank), false), 0))[0], 1);
}

std::vector<Value> samplesOf(const Node& node, Value x, const Shape& shape, const std::vector<AxisTaps>& axes) {
  for (const int axis : {2, 3}) requireSamples(node, x, axis, shape);
  return weightedNeighbours(x, shape, {0, node.graph().scope().indices(shape)[1], 0, 0}, axes);
}

/// The run of pixels along one axis that holds all the samples of a bin, with each pixel's total weight.
struct PixelRun {
  Value first;
  Value weights;  // with the pixels in the place of the samples
  Dim length;
};

/// The samples are at most a pixel apart.
PixelRun runOf(const AxisTaps& along, Dim size, Dim samples) {
  Graph& graph = along.taps[0].position.graph();
  const int axis = along.axis + 2;
  const Dim length = min(samples + 2, size);
  const Value first = min(slice(along.taps[0].position, axis, 0, 1), fromSize(graph, size - length));
  const Value pixels = unsqueeze(first + counting(graph, DType::I64, axis, length), {kRank});
  auto shareOf = [&](const Tap& tap) {
    auto lastOf = [&](Value x) { return moveAxis(unsqueeze(x, {axis}), axis + 1, kRank); };
    return where(equal(lastOf(tap.position), pixels), lastOf(tap.weight), 0.0);
  };
  return {first, sum(shareOf(along.taps[0]) + shareOf(along.taps[1]), {kRank}, false), length};
}

/// The sum of a bin's samples as a weighted sum of its pixels. That reads each pixel once, and along memory.
Value sumOverPixels(Value x, const Shape& samples, const std::vector<AxisTaps>& axes) {
  const PixelRun rows = runOf(axes[1], x.size(2), samples[4]);
  const PixelRun columns = runOf(axes[2], x.size(3), samples[5]);
  const Shape runs = {rows.length, columns.length};
  const Shape corners = {x.size(0), x.size(1), x.size(2) - rows.length + 1, x.size(3) - columns.length + 1};
  const Value windows = reindex(x, join(corners, runs),
                                [](const Index& at) { return Index{at[0], at[1], at[2] + at[4], at[3] + at[5]}; });
  const Shape shape = join(slice(samples, 0, kResultRank), runs);
  std::vector<Value> positions = {axes[0].taps[0].position, rows.first, columns.first};
  for (Value& position : positions) position = broadcastTo(position, shape);
  const Value pixels = gather(windows, shape, x.graph().scope().indices(shape), {0, 2, 3}, positions);
  const Value weights = broadcastTo(rows.weights, shape) * broadcastTo(columns.weights, shape);
  return reduceTrailing(ScalarOp::Add, where(equal(weights, 0), 0.0, cast(pixels, weights.dtype()) * weights),
                        kResultRank);
}

}  // namespace

Value roiAlign(const Node& node) {
  Graph& graph = node.graph();
  const Value x = imageOf(node);
  const DType dtype = accumulatorOf(x.dtype());
  const Value boxes = conform(node.input(1), {node.input(1, 2).size(0), 4}, "'rois'");
  const Value images = conform(node.input(2), {boxes.size(0)}, "'batch_indices'");
  const std::string mode = node.text("mode");
  if (mode != "avg" && mode != "max") node.fail({"its mode is '{}', but must be avg or max", mode});
  const std::string transform = node.opset() < 16 ? "output_half_pixel" : node.text("coordinate_transformation_mode");
  if (transform != "half_pixel" && transform != "output_half_pixel") {
    node.fail({"its coordinate_transformation_mode '{}' is not one that ONNX defines", transform});
  }
  const bool isCentered = transform == "half_pixel";
  const int64_t ratio = node.asSize(node.integer("sampling_ratio"), "its sampling_ratio").constant();

  Shape shape = {boxes.size(0), x.size(1), node.asSize(node.integer("output_height"), "its output_height"),
                 node.asSize(node.integer("output_width"), "its output_width")};
  std::vector<AxisTaps> axes = {imageTaps(images, x.size(0))};
  Value samples = scalar(graph, dtype, 1);
  Value isWanted = scalar(graph, DType::Bool, 1);
  for (const int axis : {2, 3}) {
    auto edge = [&](int column) {
      return perBox(cast(pick(boxes, 1, column), dtype)) * node.real("spatial_scale") - (isCentered ? 0.5 : 0.0);
    };
    const Value start = edge(3 - axis);
    const Value length = edge(5 - axis) - start;
    const Value bin = (isCentered ? length : max(length, 1)) / fromSize(graph, max(shape[axis], 1), dtype);
    const Value count = ratio > 0 ? fromSize(graph, ratio, dtype) : max(ceil(bin), 0);
    shape.push_back(ratio > 0 ? ratio : mostSamples(node, count));
    samples = samples * count;

    const Value step = counting(graph, dtype, axis + 2, shape.back());
    const Value place = start + counting(graph, dtype, axis, shape[axis]) * bin + (step + 0.5) * bin / count;
    const Value size = fromSize(graph, x.size(axis), dtype);
    const Value counts = (place >= -1) & (place <= size) & (step < count);
    const Value held = min(max(place, 0), size - 1);
    const Value low = floor(held);
    axes.push_back({axis,
                    {{clampedPosition(low, x.size(axis)), where(counts, 1 - (held - low), 0.0)},
                     {clampedPosition(low + 1, x.size(axis)), where(counts, held - low, 0.0)}}});
    if (ratio == 0) isWanted = isWanted & (step < count);
  }

  const std::vector<Value> corners = samplesOf(node, x, shape, axes);
  samples = reshape(broadcastTo(samples, replaced(Shape(kRank, 1), 0, shape[0])), {shape[0], 1, 1, 1});
  if (mode == "avg" && ratio == 0) return cast(sumOverPixels(x, shape, axes) / max(samples, 1), x.dtype());
  if (mode == "avg") {
    const Value terms = combineAll(ScalarOp::Add, corners);
    return cast(reduceTrailing(ScalarOp::Add, terms, kResultRank) / max(samples, 1), x.dtype());
  }
  // ONNX takes the largest weighted corner, and not the largest interpolated sample.
  const Value terms = where(isWanted, combineAll(ScalarOp::Max, corners), -kInfinity);
  return cast(where(samples > 0, reduceTrailing(ScalarOp::Max, terms, kResultRank), 0.0), x.dtype());
}

Value maxRoiPool(const Node& node) {
  Graph& graph = node.graph();
  const Value x = imageOf(node);
  const DType dtype = accumulatorOf(x.dtype());
  const Value boxes = cast(conform(node.input(1), {node.input(1, 2).size(0), 5}, "'rois'"), dtype);
  const std::vector<int64_t> bins = numbersPerAxis(node, "pooled_shape", 2, 1);

  Shape shape = {boxes.size(0), x.size(1), bins[0], bins[1]};
  std::vector<AxisTaps> axes = {imageTaps(pick(boxes, 1, 0), x.size(0))};
  Value isEmpty = scalar(graph, DType::Bool, 0);
  for (const int axis : {2, 3}) {
    auto edge = [&](int column) {
      const Value place = perBox(pick(boxes, 1, column)) * node.real("spatial_scale");
      return where(place < 0, ceil(place - 0.5), floor(place + 0.5));
    };
    auto held = [&](Value place) { return min(max(place, 0), fromSize(graph, x.size(axis), dtype)); };
    const Value start = edge(4 - axis);
    const Value bin = max(edge(6 - axis) - start + 1, 1) / fromSize(graph, shape[axis], dtype);
    const Value number = counting(graph, dtype, axis, shape[axis]);
    const Value begin = held(floor(number * bin) + start);
    const Value end = held(ceil((number + 1) * bin) + start);
    shape.push_back(mostSamples(node, end - begin));
    const Value place = min(begin + counting(graph, dtype, axis + 2, shape.back()), end - 1);
    axes.push_back({axis, {{.position = clampedPosition(place, x.size(axis))}}});
    isEmpty = isEmpty | (end <= begin);
  }
  return reduceTrailing(ScalarOp::Max, where(isEmpty, 0.0, samplesOf(node, x, shape, axes)[0]), kResultRank);
}

}  // namespace vmx::compiler
