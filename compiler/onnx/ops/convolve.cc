#include "compiler/onnx/ops/convolve.h"

namespace vmx::compiler {

Value convolve(Value image, Value weights, Value bias, const Slides& slides, int64_t groups) {
  op::Window window = {.taps = each(slides, &Slide::taps), .before = each(slides, &Slide::before)};
  for (const Slide& slide : slides) {
    window.strides.emplace_back(slide.stride);
    window.dilations.emplace_back(slide.dilation);
  }
  const Shape shape = join(Shape{image.size(0), weights.size(0)}, each(slides, &Slide::outputs));
  return addBias(image.graph().add(op::Conv{std::move(window), groups}, {image, weights}, {image.dtype(), shape}),
                 bias);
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
  for (const Dim size : sizes) points.push_back({.size = size, .taps = 1, .outputs = size});
  const Value spread = convolve(image, reshape(matrix, join(Shape{groups * taps * features, channels}, Shape(axes, 1))),
                                {}, points, groups);
  return reindex(spread, join(Shape{image.size(0), groups * features}, join(window, sizes)), [&](const Index& at) {
    const Dim group = groups == 1 ? 0 : floorDiv(at[1], features);
    const Dim feature = (group * (taps - 1) + flatten(slice(at, 2, 2 + axes), window)) * features + at[1];
    return join(Index{at[0], feature}, slice(at, 2 + axes));
  });
}

Value depthwiseTransposed(Value image, Value weights, const Slides& slides) {
  // Only every stride-th tap reaches a given place, so the others are not tried.
  Shape shape = join(slice(image.shape(), 0, 2), each(slides, &Slide::size));
  for (const Slide& slide : slides) shape.push_back(ceilDiv(slide.taps, slide.stride));
  const Index at = image.graph().scope().indices(shape);
  Index pixel = slice(at, 0, 2);
  Index tap = {at[1], 0};
  Shape wholeStrides = slice(weights.shape(), 0, 2);
  Dim isTap = 1;
  for (size_t axis = 0; axis < slides.size(); ++axis) {
    const Slide& slide = slides[axis];
    const Dim place = at[2 + axis] + slide.before;
    const Dim attempt = at[2 + slides.size() + axis];
    const Dim number = floorMod(place, slide.stride) + attempt * slide.stride;
    const bool isWhole = floorMod(slide.taps, slide.stride) == 0;
    pixel.push_back(floorDiv(place, slide.stride) - attempt);
    tap.push_back(number);
    wholeStrides.push_back(roundUp(slide.taps, slide.stride));
    if (!isWhole) isTap = both(isTap, isLess(number, slide.taps));
  }
  Dim inside = isTap;
  for (int axis = 2; axis < image.rank(); ++axis) inside = both(inside, isWithin(pixel[axis], 0, image.size(axis)));
  const Value zeros = full(image.graph(), {image.dtype(), shape}, 0);
  const Value samples = image.graph().add(op::Pad{pixel, inside}, {image, zeros}, zeros.type());
  const Value padded =
      pad(weights, wholeStrides, [](const Index& same) { return same; }, scalar(image.graph(), image.dtype(), 0));
  return reduceTrailing(ScalarOp::Add, samples * reindex(padded, shape, tap), image.rank());
}

Value transposedByPhases(Value image, Value weights, const Slides& slides, int64_t groups) {
  const Dim channels = floorDiv(weights.size(0), groups);
  const Dim features = weights.size(1);
  Shape phases;
  Slides forward;
  for (const Slide& slide : slides) {
    const Dim taps = floorDiv(slide.taps, slide.stride);
    phases.emplace_back(slide.stride);
    forward.push_back({.size = slide.outputs,
                       .taps = taps,
                       .outputs = ceilDiv(slide.size + slide.before, slide.stride),
                       .before = taps - 1});
  }
  const Shape outer = join(join(Shape{groups}, phases), Shape{features});
  const Shape inner = join(Shape{channels}, each(forward, &Slide::taps));
  const Value regrouped = reindex(weights, join(outer, inner), [&](const Index& at) {
    Index source = {at[0] * channels + at[outer.size()], at[outer.size() - 1]};
    for (size_t axis = 0; axis < slides.size(); ++axis) {
      source.push_back(at[1 + axis] + (forward[axis].before - at[outer.size() + 1 + axis]) * phases[axis]);
    }
    return source;
  });
  const Value sums = convolve(image, reshape(regrouped, join(Shape{elementCount(outer)}, inner)), {}, forward, groups);
  return reindex(sums, join(Shape{image.size(0), groups * features}, each(slides, &Slide::size)), [&](const Index& at) {
    const Dim group = groups == 1 ? 0 : floorDiv(at[1], features);
    Index feature = {group};
    Index source = {at[0], 0};
    for (size_t axis = 0; axis < slides.size(); ++axis) {
      feature.push_back(floorMod(at[2 + axis] + slides[axis].before, phases[axis]));
      source.push_back(floorDiv(at[2 + axis] + slides[axis].before, phases[axis]));
    }
    feature.push_back(at[1] - group * features);
    return replaced(source, 1, flatten(feature, outer));
  });
}

Value multiplyWindows(Value windows, Value weights, const Shape& outputs) {
  const Dim groups = windows.size(1);
  const Value rows = reshape(weights, {groups, floorDiv(weights.size(0), groups), windows.size(2)});
  return reshape(matmul(rows, windows), join(Shape{windows.size(0), weights.size(0)}, outputs));
}

Value addBias(Value image, Value bias) {
  if (!bias) return image;
  return image + reindex(bias, image.shape(), [](const Index& at) { return Index{at[1]}; });
}

}  // namespace vmx::compiler
