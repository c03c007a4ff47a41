// Operators that read an image at computed coordinates.

#include "compiler/onnx/operators.h"
#include "compiler/onnx/ops/floats.h"
#include "compiler/onnx/ops/interpolation.h"
#include "compiler/onnx/ops/region_pooling.h"
#include "compiler/onnx/ops/resize.h"

namespace vmx::compiler {
namespace {

/// Mirrors a place at `low` and `high` until it lies between them.
Value reflected(Value place, Value low, Value high) {
  const Value length = high - low;
  const Value distance = abs(place - low);
  const Value rest = distance - floor(distance / (2 * length)) * (2 * length);
  return where(length > 0, low + min(rest, 2 * length - rest), low);
}

/// GridSample's neighbours along an axis of `size`, for coordinates that run from -1 to 1.
std::vector<Tap> gridTaps(const Node& node, Value coordinate, Dim size) {
  const std::string mode = node.text("mode");
  const std::string padding = node.text("padding_mode");
  if (padding != "zeros" && padding != "border" && padding != "reflection") {
    node.fail({"its padding_mode is '{}', but must be zeros, border or reflection", padding});
  }
  const bool alignsCorners = node.flag("align_corners");
  const Value length = fromSize(node.graph(), size, coordinate.dtype());
  const Value margin = scalar(node.graph(), coordinate.dtype(), alignsCorners ? 0 : 0.5);
  const Value place = alignsCorners ? (coordinate + 1) / 2 * (length - 1) : ((coordinate + 1) * length - 1) / 2;
  auto tap = [&](Value position, Value weight) -> Tap {
    if (padding == "zeros") return tapOrZero(position, weight, size);
    if (padding == "reflection") position = floor(reflected(position, -margin, length - 1 + margin) + 0.5);
    return {clampedPosition(position, size), weight};
  };

  if (mode == "nearest") return {tap(roundToEven(place), {})};
  const Value low = floor(place);
  const Value part = place - low;
  if (mode == "linear" || mode == "bilinear") return {tap(low, 1 - part), tap(low + 1, part)};
  if (mode != "cubic" && mode != "bicubic") node.fail({"its mode is '{}', but must be nearest, linear or cubic", mode});
  std::vector<Tap> taps;
  for (const double step : {-1, 0, 1, 2}) taps.push_back(tap(low + step, cubicWeight(abs(part - step), -0.75)));
  return taps;
}

Value gridSample(const Node& node) {
  constexpr size_t kMostNeighbours = 256;
  const Value x = node.input(0, 3);
  const int rank = x.rank() - 2;
  Value grid = node.input(1);
  if (grid.rank() != x.rank()) node.fail({"a grid of shape {} does not fit an input of {}", grid.shape(), x.shape()});
  grid = conform(grid, replaced(replaced(grid.shape(), 0, x.size(0)), rank + 1, rank), "its grid");
  grid = cast(grid, x.dtype() == DType::F64 ? DType::F64 : accumulatorOf(grid.dtype()));

  const Shape shape = join(slice(x.shape(), 0, 2), slice(grid.shape(), 1, -1));
  std::vector<AxisTaps> axes;
  size_t neighbours = 1;
  for (int axis = 2; axis < x.rank(); ++axis) {
    requireSamples(node, x, axis, shape);
    // The grid lists the last axis first.
    const Value coordinate = unsqueeze(pick(grid, rank + 1, x.rank() - 1 - axis), {1});
    axes.push_back({axis, gridTaps(node, coordinate, x.size(axis))});
    neighbours *= axes.back().taps.size();
  }
  if (neighbours > kMostNeighbours) node.refuse({"interpolation between {} neighbours", neighbours});
  const Index at = node.graph().scope().indices(shape);
  return cast(combineAll(ScalarOp::Add, weightedNeighbours(x, shape, at, axes)), x.dtype());
}

Value affineGrid(const Node& node) {
  Value theta = node.input(0, 3);
  const Dim axes = node.input(1).count().isConstant() ? node.input(1).count() - 2 : theta.size(1);
  node.require(isWithin(axes, 2, 4), {"its grid has {} spatial axes, but must have 2 or 3", axes});
  const int rank = node.decide(axes - 2, 2) + 2;
  const Shape size = node.asShape(node.elements(conform(node.input(1), {rank + 2}, "'size'")));
  const DType dtype = accumulatorOf(theta.dtype());
  theta = cast(conform(theta, {theta.size(0), rank, rank + 1}, "'theta'"), dtype);
  node.require(isEqual(theta.size(0), size[0]), {"its size {} does not fit {} matrices", size, theta.size(0)});

  const Shape shape = join(join(Shape{theta.size(0)}, slice(size, 2)), Shape{rank});
  auto column = [&](int number) {
    return reindex(theta, shape, [&](const Index& at) { return Index{at[0], at.back(), number}; });
  };
  Value grid = column(rank);
  for (int axis = 1; axis <= rank; ++axis) {
    const Dim length = shape[axis];
    const Value at = cast(iota(node.graph(), shape, axis), dtype);
    const Value fromEdge = node.flag("align_corners") ? 2 * at / fromSize(node.graph(), max(length - 1, 1), dtype)
                                                      : (2 * at + 1) / fromSize(node.graph(), length, dtype);
    grid = grid + column(rank - axis) * (fromEdge - 1);
  }
  return cast(grid, node.input(0).dtype());
}

Value centerCropPad(const Node& node) {
  const Value x = node.input(0);
  const std::vector<int> axes = node.axesOrAll(x.rank());
  const Shape sizes = node.asShape(node.elements(conform(node.input(1), {std::ssize(axes)}, "'shape'")));
  Shape shape = x.shape();
  for (size_t i = 0; i < axes.size(); ++i) shape[axes[i]] = sizes[i];
  auto source = [&](Index at) {
    for (const int axis : axes) {
      const Dim spare = x.size(axis) - shape[axis];
      at[axis] = at[axis] + floorDiv(max(spare, 0), 2) - floorDiv(max(-spare, 0), 2);
    }
    return at;
  };
  return pad(x, shape, source, scalar(node.graph(), x.dtype(), 0));
}

}  // namespace

std::vector<Operator> samplingOperators() {
  return {
      {"AffineGrid", affineGrid}, {"CenterCropPad", centerCropPad},
      {"GridSample", gridSample}, {"MaxRoiPool", maxRoiPool},
      {"Resize", resize},         {"RoiAlign", roiAlign},
      {"Upsample", resize},
  };
}

}  // namespace vmx::compiler
