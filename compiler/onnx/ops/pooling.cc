// Operators that combine the elements of each window of an image.

#include <limits>

#include "compiler/ir/selection.h"
#include "compiler/onnx/operators.h"
#include "compiler/onnx/ops/floats.h"
#include "compiler/onnx/ops/sliding_window.h"

namespace vmx::compiler {
namespace {

Shape windowOf(const Node& node) {
  const std::vector<int64_t> taps = node.integers("kernel_shape");
  return {taps.begin(), taps.end()};
}

/// ONNX Runtime rounds the count of further output positions toward 0, and models from Paddle rely on it.
Slides slidesOf(const Node& node) {
  return slidesOver(node, slice(node.input(0, 3).shape(), 2), windowOf(node), Overhang::OneOutput);
}

/// Turns row-major offsets into column-major ones.
Value columnMajor(Value offset, const Shape& sizes) {
  Value result = fullLike(offset, 0);
  for (size_t axis = sizes.size(); axis-- > 0;) {
    const Value size = fromSize(offset.graph(), max(sizes[axis], 1));
    const Value outer = offset / size;
    result = result * size + (offset - outer * size);
    offset = outer;
  }
  return result;
}

/// Where in the whole image each window has its first `peak`; -1 for a window that holds only padding.
Value peakPositions(const Node& node, Value windows, Value peak, const Slides& slides) {
  constexpr auto kNowhere = static_cast<double>(kMaxElements);
  const Shape image = node.input(0).shape();
  const Shape sizes = slice(image, 2);
  const Value offsets =
      tabulate(node.graph(), {DType::I64, image}, [&](const Index& at) { return flatten(slice(at, 2), sizes); });
  const Value isPeak = equal(windows, unsqueeze(peak, axesFrom(peak.rank(), windows.rank()))) | isNan(windows);
  const Value first =
      reduceTrailing(ScalarOp::Min, where(isPeak, windowsOf(offsets, slides, kNowhere), kNowhere), peak.rank());
  const Value plane = tabulate(node.graph(), first.type(),
                               [&](const Index& at) { return (at[0] * image[1] + at[1]) * elementCount(sizes); });
  return where(first < kNowhere, plane + (node.flag("storage_order") ? columnMajor(first, sizes) : first), -1.0);
}

Results maxPool(const Node& node) {
  const Slides slides = slidesOf(node);
  const Value x = node.input(0);
  const double lowest = isFloat(x.dtype()) ? -kInfinity : static_cast<double>(rangeOf(x.dtype()).min);
  const Value windows = windowsOf(widened(x), slides, lowest);
  const Value peak = reduceTrailing(ScalarOp::Max, windows, x.rank());
  return {cast(peak, x.dtype()), node.hasOutput(1) ? peakPositions(node, windows, peak, slides) : Value()};
}

Value maxUnpool(const Node& node) {
  const Value x = node.input(0, 3);
  const Value indices = conform(node.input(1), x.shape(), "its indices");
  const Shape shape =
      node.hasInput(2)
          ? node.asShape(node.elements(conform(node.input(2), {x.rank()}, "'output_shape'")))
          : join(slice(x.shape(), 0, 2), each(slidesTaking(node, slice(x.shape(), 2), windowOf(node)), &Slide::size));
  const Type flat = {x.dtype(), {elementCount(shape)}};
  const Value limit = fromSize(node.graph(), flat.shape[0]);
  const Value positions = checked(indices, (indices >= 0) & (indices < limit),
                                  "the index {} is out of range for an output of {} elements", {indices, limit});
  const Value zeros = full(node.graph(), flat, 0);
  return reshape(scatter(zeros, 0, reshape(positions, {x.count()}), reshape(x, {x.count()})), shape);
}

/// How many taps of the window at `output` lie from `low` to before `high`.
Dim tapsWithin(const Slide& slide, Dim output, Dim low, Dim high) {
  const Dim start = slide.position(output, 0);
  const Dim first = max(ceilDiv(low - start, slide.dilation), 0);
  return max(min(ceilDiv(high - start, slide.dilation), slide.taps) - first, 0);
}

Value averagePool(const Node& node) {
  const Slides slides = slidesOf(node);
  const Value x = node.input(0);
  const Value total = reduceTrailing(ScalarOp::Add, windowsOf(widened(x), slides, 0), x.rank());
  const bool countsPadding = node.flag("count_include_pad");
  const Value count = tabulate(node.graph(), total.type(), [&](const Index& at) {
    Dim taps = 1;
    for (size_t axis = 0; axis < slides.size(); ++axis) {
      const Slide& slide = slides[axis];
      const bool isSameAtAllOutputs =
          !node.flag("ceil_mode") && (countsPadding || (slide.before == 0 && slide.after == 0));
      const Dim low = countsPadding ? -slide.before : 0;
      const Dim high = countsPadding ? slide.size + slide.after : slide.size;
      // ONNX Runtime counts a first window's overhang as padding up to opset 18.
      const bool isWhole = isSameAtAllOutputs && countsPadding && node.opset() < 19;
      taps = taps * (isWhole ? slide.taps : tapsWithin(slide, isSameAtAllOutputs ? 0 : at[2 + axis], low, high));
    }
    return max(taps, 1);
  });
  return cast(total / count, x.dtype());
}

/// The p-norm of the input, given how to add up its powers.
Value lpNorm(const Node& node, const std::function<Value(Value)>& addUp) {
  const int64_t p = node.integer("p");
  if (p < 1) node.fail({"its p is {}, but must be positive", p});
  const Value x = widened(node.input(0, 2));
  const auto exponent = static_cast<double>(p);
  const Value norm = p == 2 ? sqrt(addUp(x * x)) : pow(addUp(pow(abs(x), exponent)), 1 / exponent);
  return cast(norm, node.input(0).dtype());
}

Value lpPool(const Node& node) {
  const Slides slides = slidesOf(node);
  return lpNorm(node, [&](Value x) { return reduceTrailing(ScalarOp::Add, windowsOf(x, slides, 0), x.rank()); });
}

std::vector<int> spatialAxes(const Node& node) { return axesFrom(2, node.input(0, 2).rank()); }

Value globalAveragePool(const Node& node) { return mean(node.input(0), spatialAxes(node), true); }
Value globalMaxPool(const Node& node) { return reduce(ScalarOp::Max, node.input(0), spatialAxes(node), true); }
Value globalLpPool(const Node& node) {
  return lpNorm(node, [&](Value x) { return sum(x, spatialAxes(node), true); });
}

}  // namespace

std::vector<Operator> poolingOperators() {
  return {
      {"AveragePool", averagePool},
      {"GlobalAveragePool", globalAveragePool},
      {"GlobalLpPool", globalLpPool},
      {"GlobalMaxPool", globalMaxPool},
      {"LpPool", lpPool},
      {"MaxPool", maxPool},
      {"MaxUnpool", maxUnpool},
  };
}

}  // namespace vmx::compiler
