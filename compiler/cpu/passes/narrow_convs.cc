#include "compiler/cpu/passes/narrow_convs.h"

#include "compiler/cpu/tuning.h"
#include "compiler/ir/arithmetic.h"
#include "compiler/ir/constants.h"
#include "compiler/ir/quantized.h"
#include "compiler/ir/views.h"
#include "compiler/shape/proof.h"
#include "compiler/target/packing.h"

namespace vmx::compiler {

bool hasGroupsWithinVector(const Selection& selection) {
  const int64_t groups = selection.op().as<op::Conv>()->groups;
  const Value weights = selection.right();
  const Dim features = floorDiv(weights.size(0), groups);
  return groups > 1 && weights.dtype() == DType::F32 && !isEncoded(selection.left()) &&
         (features == 4 || features == 8) && floorMod(features, max(weights.size(1), 1)) == 0;
}

Value selectWindow(Selection& selection) {
  auto isBytes = [](Value x) { return isEncoded(x) && bitsOf(encodingOf(x)->codes.dtype()) <= 8; };
  if (!isBytes(selection.left()) || !isBytes(selection.right())) return selection.asReduction();
  selection.passOver("the integer kernel needs at least 4 features in a group");
  // So few products of bytes add up exactly in float32.
  constexpr int64_t kMostExactTerms = (1 << 24) / (255 * 255);
  const bool isExact = provablyAtMost(elementCount(slice(selection.right().shape(), 1)), kMostExactTerms);
  return isExact ? selection.asReduction(DType::F32) : selection.asReduction();
}

// Each tap along the last axis gets features of its own, which fill the panel. Their results are then added up, each
// shifted by its tap's distance.
Value selectFewFeatures(Selection& selection, Value weights, int64_t panelWidth) {
  constexpr int64_t kMostFeatures = 4;
  constexpr int64_t kFewestChannels = 8;
  const op::Conv& conv = *selection.op().as<op::Conv>();
  const int last = weights.rank() - 1;
  const Dim features = weights.size(0);
  const Dim taps = weights.size(last);
  if (conv.groups != 1 || weights.dtype() != DType::F32 || !weights.op().isStatic || conv.window.strides.back() != 1 ||
      isWithin(features, 1, kMostFeatures + 1) != 1 || isWithin(taps, 3, floorDiv(panelWidth, features) + 1) != 1 ||
      !provablyAtMost(kFewestChannels, weights.size(1))) {
    return {};
  }
  const Value image = selection.left();
  const Shape& result = selection.result().shape();
  op::Window window = conv.window;
  window.taps.back() = window.dilations.back() = 1;
  window.before.back() = 0;
  const Shape spreadShape = replaced(replaced(weights.shape(), 0, taps * features), last, 1);
  const Value spread = reshape(moveAxis(weights, last, 0), spreadShape);
  const Value ofTaps = selection.addPackedConv(channelsLast(image), channelsLast(spread), window, panelWidth,
                                               replaced(slice(result, 2), last - 2, image.size(last)));

  const Shape sums = channelsLast(selection.result()).shape();
  auto source = [&](const Index& at) {
    const Dim column = at[last - 1] + at.back() * conv.window.dilations.back() - conv.window.before.back();
    return join(slice(at, 0, last - 1), Index{column, at.back() * features + at[last]});
  };
  const Value terms = pad(ofTaps, join(sums, Shape{taps}), source, scalar(image.graph(), DType::F32, 0));
  return channelsFirst(sum(terms, {last + 1}, false));
}

// The image is copied with its channels last and its padding written out. A row of taps is then one run in memory,
// which the kernel takes as the channels of a single tap, and no window has a border.
Value selectFewChannels(Selection& selection, Value weights, DType operandType, int64_t panelWidth) {
  op::Window window = selection.op().as<op::Conv>()->window;
  const Value image = channelsLast(selection.left());
  const int last = image.rank() - 2;  // of the spatial axes
  const int64_t depthGroup = operandType == DType::BF16 ? 2 : 1;
  // Each run is whole words, and starts with one.
  const bool fitsWords =
      floorMod(window.taps.back(), depthGroup) == 0 && floorMod(window.strides.back(), depthGroup) == 0;
  const Dim channels = fitsWords ? image.size(-1) : roundUp(image.size(-1), depthGroup);
  const Dim run = window.taps.back() * channels;
  if (selection.op().as<op::Conv>()->groups != 1 || weights.dtype() != DType::F32 || !weights.op().isStatic ||
      window.dilations.back() != 1 || !provablyLess(channels, tuning::kFewestChannelsForRuns) ||
      !provablyAtMost(tuning::kShortestRunOfTaps, run)) {
    return {};
  }
  const Shape outputs = slice(selection.result().shape(), 2);
  Shape sizes;
  for (int axis = 0; axis < last; ++axis) {
    sizes.push_back(
        max((outputs[axis] - 1) * window.strides[axis] + (window.taps[axis] - 1) * window.dilations[axis] + 1, 0));
  }
  auto source = [&](Index at) {
    for (int axis = 0; axis < last; ++axis) at[axis + 1] = at[axis + 1] - window.before[axis];
    return at;
  };
  sizes.back() = fitsWords ? roundUp(sizes.back(), depthGroup) : sizes.back();
  const Shape padded = join(join(Shape{image.size(0)}, sizes), Shape{channels});
  const Value copy =
      map(ScalarOp::Copy, {cast(pad(image, padded, source, scalar(image.graph(), DType::F32, 0)), operandType)});
  const Value rows = reshape(copy, join(slice(padded, 0, last), Shape{sizes.back() * channels}));
  const Dim step = window.strides.back() * channels;
  const Value runs = reindex(rows, join(slice(padded, 0, last), Shape{outputs.back(), run}), [&](const Index& at) {
    return join(slice(at, 0, last), Index{at[last] * step + at.back()});
  });
  window.taps.back() = window.strides.back() = 1;
  window.before = Shape(last, 0);
  weights = channelsLast(cast(weights, operandType));
  const Value panels =
      selection.convPanelsOf(paddedTo(weights, replaced(weights.shape(), last + 1, channels)), panelWidth, depthGroup);
  return channelsFirst(selection.addConvOfPanels(runs, panels, window, weights.size(0)));
}

}  // namespace vmx::compiler
