#include "compiler/onnx/ops/sliding_window.h"

#include "compiler/shape/proof.h"

namespace vmx::compiler {
namespace {

enum class AutoPad : uint8_t { NotSet, Valid, SameUpper, SameLower };

AutoPad autoPadOf(const Node& node) {
  const std::string name = node.has("auto_pad") ? node.text("auto_pad") : "";
  if (name.empty() || name == "NOTSET") return AutoPad::NotSet;
  if (name == "VALID") return AutoPad::Valid;
  if (name == "SAME_UPPER") return AutoPad::SameUpper;
  if (name == "SAME_LOWER") return AutoPad::SameLower;
  node.fail({"its auto_pad is '{}', but must be NOTSET, VALID, SAME_UPPER or SAME_LOWER", name});
}

bool keepsSize(AutoPad mode) { return mode == AutoPad::SameUpper || mode == AutoPad::SameLower; }

/// Without sizes and output positions.
Slides readSlides(const Node& node, const Shape& taps, size_t rank) {
  if (taps.size() != rank) node.fail({"its window {} does not fit an input with {} spatial axes", taps, rank});
  const std::vector<int64_t> strides = numbersPerAxis(node, "strides", rank, 1);
  const std::vector<int64_t> dilations = numbersPerAxis(node, "dilations", rank, 1);
  const std::vector<int64_t> pads =
      autoPadOf(node) == AutoPad::NotSet ? numbersPerAxis(node, "pads", 2 * rank, 0) : std::vector<int64_t>(2 * rank);
  Slides slides;
  for (size_t axis = 0; axis < rank; ++axis) {
    node.require(isLess(0, taps[axis]), {"its window {} is empty", taps});
    slides.push_back({.taps = simplify(taps[axis]),
                      .stride = strides[axis],
                      .dilation = dilations[axis],
                      .before = pads[axis],
                      .after = pads[rank + axis]});
  }
  return slides;
}

void sharePadding(Slide& slide, Dim total, AutoPad mode) {
  slide.before = floorDiv(mode == AutoPad::SameUpper ? total : total + 1, 2);
  slide.after = total - slide.before;
}

}  // namespace

Shape each(const Slides& slides, Dim Slide::* field) {
  Shape values;
  for (const Slide& slide : slides) values.push_back(simplify(slide.*field));
  return values;
}

std::vector<int64_t> numbersPerAxis(const Node& node, std::string_view name, size_t count, int64_t least) {
  std::vector<int64_t> numbers = node.integers(name);
  if (numbers.empty()) numbers.assign(count, least);
  const bool inRange = std::ranges::all_of(numbers, [&](int64_t n) { return least <= n && n <= kMaxElements; });
  if (numbers.size() != count || !inRange) {
    node.fail({"its attribute '{}' is {}, but must hold {} numbers from {} to 2^48", name,
               Shape(numbers.begin(), numbers.end()), count, least});
  }
  return numbers;
}

Slides slidesOver(const Node& node, const Shape& sizes, const Shape& taps, Overhang overhang) {
  const AutoPad mode = autoPadOf(node);
  Slides slides = readSlides(node, taps, sizes.size());
  for (size_t axis = 0; axis < slides.size(); ++axis) {
    Slide& slide = slides[axis];
    slide.size = simplify(sizes[axis]);
    if (keepsSize(mode)) {
      slide.outputs = ceilDiv(slide.size, slide.stride);
      sharePadding(slide, max((slide.outputs - 1) * slide.stride + slide.span() - slide.size, 0), mode);
      continue;
    }
    const Dim room = slide.size + slide.before + slide.after - slide.span();
    // A last window that would start after the image is dropped.
    const Dim outputs = node.flag("ceil_mode")
                            ? min(ceilDiv(room, slide.stride) + 1, ceilDiv(slide.size + slide.before, slide.stride))
                            : floorDiv(room, slide.stride) + 1;
    const bool mayOverhang = overhang == Overhang::OneOutput && slide.stride > 1 && !node.flag("ceil_mode");
    const Dim isValid = mayOverhang ? isLess(-2 * Dim(slide.stride), room) : isAtMost(0, outputs);
    node.require(isValid, {"its window spans {} on axis {}, where its padded input has only {}", slide.span(), axis + 2,
                           slide.size + slide.before + slide.after});
    slide.outputs = max(simplify(outputs), 0);
    if (mayOverhang && !provablyAtMost(slide.size - room, 1)) {
      slide.outputs = max(slide.outputs, simplify(both(isLess(-slide.stride, room), isLess(0, slide.size))));
    }
  }
  return slides;
}

Slides slidesTaking(const Node& node, const Shape& outputs, const Shape& taps) {
  const AutoPad mode = autoPadOf(node);
  const size_t rank = outputs.size();
  Slides slides = readSlides(node, taps, rank);
  const std::vector<int64_t> extra = numbersPerAxis(node, "output_padding", rank, 0);
  std::vector<int64_t> given = node.integers("output_shape");
  if (given.size() == rank + 2) given.erase(given.begin(), given.begin() + 2);  // some exporters write the whole shape
  if (!given.empty() && given.size() != rank) node.fail({"its output_shape must hold {} numbers", rank});
  for (size_t axis = 0; axis < rank; ++axis) {
    Slide& slide = slides[axis];
    slide.outputs = simplify(outputs[axis]);
    const Dim whole = (slide.outputs - 1) * slide.stride + slide.span() + extra[axis];
    Dim size = whole - slide.before - slide.after;
    if (!given.empty() || keepsSize(mode)) {
      size = given.empty() ? slide.outputs * slide.stride : given[axis];
      sharePadding(slide, max(whole - size, 0), mode);
    }
    slide.size = node.asSize(size, "a size of its output");
  }
  return slides;
}

Value windowsOf(Value image, const Slides& slides, double fill) {
  const Shape shape = join(join(slice(image.shape(), 0, 2), each(slides, &Slide::outputs)), each(slides, &Slide::taps));
  auto source = [&](const Index& at) {
    Index index = slice(at, 0, 2);
    for (size_t axis = 0; axis < slides.size(); ++axis) {
      index.push_back(slides[axis].position(at[2 + axis], at[2 + slides.size() + axis]));
    }
    return index;
  };
  return pad(image, shape, source, scalar(image.graph(), image.dtype(), fill));
}

Value overlapAdd(Value windows, const Slides& slides) {
  // Without dilation, only every stride-th tap reaches a given place, so the others are not tried.
  Shape shape = join(slice(windows.shape(), 0, 2), each(slides, &Slide::size));
  for (const Slide& slide : slides) shape.push_back(ceilDiv(slide.taps, slide.dilation == 1 ? slide.stride : 1));
  auto source = [&](const Index& at) {
    Index taps;
    Index outputs;
    for (size_t axis = 0; axis < slides.size(); ++axis) {
      const Slide& slide = slides[axis];
      const Dim place = at[2 + axis] + slide.before;
      const Dim attempt = at[2 + slides.size() + axis];
      if (slide.dilation == 1) {
        taps.push_back(floorMod(place, slide.stride) + attempt * slide.stride);
        outputs.push_back(floorDiv(place, slide.stride) - attempt);
      } else {
        const Dim start = place - attempt * slide.dilation;
        taps.push_back(attempt);
        outputs.push_back(select(isEqual(floorMod(start, slide.stride), 0), floorDiv(start, slide.stride), -1));
      }
    }
    return join(join(slice(at, 0, 2), taps), outputs);
  };
  const Value parts = pad(windows, shape, source, scalar(windows.graph(), windows.dtype(), 0));
  return reduceTrailing(windows.dtype() == DType::Bool ? ScalarOp::Max : ScalarOp::Add, parts,
                        2 + static_cast<int>(slides.size()));
}

Value reduceTrailing(ScalarOp combine, Value x, int kept) {
  if (kept == x.rank()) return x;
  const Value wide = cast(x, accumulatorOf(x.dtype()));
  return cast(x.graph().add(op::Reduce{combine}, {wide}, {wide.dtype(), slice(x.shape(), 0, kept)}), x.dtype());
}

}  // namespace vmx::compiler
