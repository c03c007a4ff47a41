// Resizes one axis at a time: a table gives each output position its neighbours and their weights. Coordinates are
// worked out in float32, as the scales are, so that a position on the edge between two pixels falls where it does in
// ONNX Runtime.

#include "compiler/onnx/ops/resize.h"

#include <cmath>

#include "compiler/onnx/ops/floats.h"
#include "compiler/onnx/ops/interpolation.h"
#include "compiler/onnx/ops/sliding_window.h"
#include "compiler/shape/division.h"
#include "compiler/shape/proof.h"

namespace vmx::compiler {
namespace {

/// What happens to one axis.
struct Stretch {
  int axis = 0;
  Dim from;
  Dim to;
  Value scale;         // a float32 scalar
  int64_t factor = 0;  // the scale, if it is known to be a whole number
  Value start;         // of the region that tf_crop_and_resize takes, as fractions of the axis
  Value end;
};

std::optional<std::vector<float>> knownFloats(Value values) {
  if (!values.op().isStatic) return std::nullopt;
  const auto* known = values.madeBy<op::Constant>();
  const Blob data = known != nullptr ? known->data : values.graph().evaluate({values})[0];
  std::vector<float> numbers(values.count().constant());
  for (size_t i = 0; i < numbers.size(); ++i) numbers[i] = data.element<float>(i);
  return numbers;
}

/// An image of any size that is brought to a fixed one mostly shrinks.
bool mayEnlarge(const Stretch& stretch) {
  return !provablyAtMost(stretch.to, stretch.from) && (stretch.from.isConstant() || !stretch.to.isConstant());
}

class Resizer {
 public:
  explicit Resizer(const Node& node)
      : node_(node),
        graph_(node.graph()),
        x_(node.input(0)),
        isOld_(node.opset() < 11),
        mode_(node.text("mode")),
        transform_(isOld_ ? "asymmetric" : node.text("coordinate_transformation_mode")),
        rounding_(isOld_ ? "" : node.text("nearest_mode")) {
    if (mode_ == "bilinear") mode_ = "linear";
    if (mode_ != "nearest" && mode_ != "linear" && mode_ != "cubic") unknown("mode", mode_);
    const bool fitsFloat = isFloat(x_.dtype()) ? x_.dtype() != DType::F64 : bitsOf(x_.dtype()) <= 16;
    dtype_ = fitsFloat || mode_ == "nearest" ? DType::F32 : DType::F64;
  }

  Value run() {
    plan();
    Value y = x_;
    Value outside;
    // Along the last axis elements are gathered one by one, which is best done while there are few rows.
    if (!stretches_.empty() && mayEnlarge(stretches_.back())) std::ranges::reverse(stretches_);
    for (const Stretch& stretch : stretches_) {
      if (stretch.factor == 1 && !crops()) continue;
      if (repeatsPixels(stretch)) {
        y = reindex(y, replaced(y.shape(), stretch.axis, stretch.to), [&](const Index& at) {
          return replaced(at, stretch.axis, floorDiv(at[stretch.axis], stretch.factor));
        });
        continue;
      }
      requireSamples(node_, y, stretch.axis, replaced(y.shape(), stretch.axis, stretch.to));
      const Value place = coordinates(stretch);
      y = mode_ == "nearest" ? nearest(y, stretch, place) : interpolate(y, stretch, place);
      if (!crops()) continue;
      const Value beyond = reshape((place < 0) | (place > number(stretch.from - 1)),
                                   replaced(Shape(y.rank(), 1), stretch.axis, stretch.to));
      outside = outside ? outside | beyond : beyond;
    }
    if (outside) y = where(outside, cast(scalar(graph_, DType::F32, node_.real("extrapolation_value")), y.dtype()), y);
    if (isFloat(x_.dtype()) || y.dtype() == x_.dtype()) return cast(y, x_.dtype());
    const Interval range = rangeOf(x_.dtype());
    y = min(max(roundToEven(y), static_cast<double>(range.min)), static_cast<double>(range.max));
    return cast(y, x_.dtype());
  }

 private:
  [[noreturn]] void unknown(std::string_view attribute, const std::string& value) const {
    node_.fail({"its {} '{}' is not one that ONNX defines", attribute, value});
  }
  bool crops() const { return transform_ == "tf_crop_and_resize"; }
  Value number(Dim size) const { return fromSize(graph_, size, dtype_); }
  Value single(Dim size) const { return fromSize(graph_, size, DType::F32); }

  void plan() {
    const std::vector<int> axes = node_.axesOrAll(x_.rank());
    const int64_t count = std::ssize(axes);
    for (const int axis : axes) stretches_.push_back({.axis = axis, .from = x_.size(axis)});

    // Opsets 11 and 12 have an empty tensor stand for the operand that is not used.
    const size_t scales = isOld_ ? 1 : 2;
    if (node_.hasInput(3) && node_.input(3).count() != 0) {
      if (node_.hasInput(scales))
        node_.require(isEqual(node_.input(scales).count(), 0), "it has both scales and sizes");
      planBySizes(node_.asShape(node_.elements(conform(node_.input(3), {count}, "'sizes'"))));
    } else if (node_.has("scales")) {
      const std::vector<float> given = node_.reals("scales");
      planByScales(constant(graph_, {DType::F32, {std::ssize(given)}}, Blob::of(given)));
    } else {
      planByScales(node_.input(scales));
    }
    if (!crops()) return;
    const Value region = cast(conform(node_.input(1), {2 * count}, "'roi'"), dtype_);
    for (int64_t i = 0; i < count; ++i) {
      stretches_[i].start = pick(region, 0, i);
      stretches_[i].end = pick(region, 0, count + i);
    }
  }

  void planByScales(Value scales) {
    // Scales that are a multiple of 1 / kDenominator give sizes that need no kernel.
    constexpr int64_t kDenominator = 64;
    constexpr float kLargestPlainScale = 256;
    scales = conform(scales, {std::ssize(stretches_)}, "'scales'");
    const auto known = knownFloats(scales);
    for (size_t i = 0; i < stretches_.size(); ++i) {
      Stretch& stretch = stretches_[i];
      const float scale = known ? (*known)[i] : 0;
      stretch.scale = known ? scalar(graph_, DType::F32, scale) : pick(scales, 0, i);
      if (const float parts = scale * kDenominator;
          scale > 0 && scale <= kLargestPlainScale && parts == std::floor(parts)) {
        stretch.to = floorDiv(stretch.from * static_cast<int64_t>(parts), kDenominator);
        stretch.factor = scale == std::floor(scale) ? static_cast<int64_t>(scale) : 0;
      } else {
        const std::string failure = fmt::format("its scale on axis {} must be positive", stretch.axis);
        stretch.to = sizeFrom(checked(stretch.scale, stretch.scale > 0, failure) * single(stretch.from));
      }
    }
  }

  void planBySizes(const Shape& sizes) {
    const std::string policy = node_.opset() < 18 ? "stretch" : node_.text("keep_aspect_ratio_policy");
    std::vector<Value> scales;
    for (size_t i = 0; i < sizes.size(); ++i) {
      Stretch& stretch = stretches_[i];
      stretch.to = sizes[i];
      stretch.scale = stretch.to == stretch.from ? single(1) : single(stretch.to) / single(max(stretch.from, 1));
      scales.push_back(stretch.scale);
      const std::optional<Dim> factor = exactQuotient(stretch.to, stretch.from);
      if (policy == "stretch" && factor && factor->isConstant()) stretch.factor = factor->constant();
    }
    if (policy == "stretch" || scales.empty()) return;
    if (policy != "not_larger" && policy != "not_smaller") unknown("keep_aspect_ratio_policy", policy);
    const Value common = combineAll(policy == "not_larger" ? ScalarOp::Min : ScalarOp::Max, scales);
    for (Stretch& stretch : stretches_) {
      stretch.scale = common;
      stretch.to = sizeFrom(common * single(stretch.from) + 0.5);
    }
  }

  /// Rounds down.
  Dim sizeFrom(Value size) const {
    const Value bounded = checked(size, size <= static_cast<double>(kMaxElements), "its output would be too large");
    return max(node_.elements(bounded)[0], 0);
  }

  /// Whether output position i is plainly input position i / factor.
  bool repeatsPixels(const Stretch& stretch) const {
    if (mode_ != "nearest" || stretch.factor < 1) return false;
    if (transform_ == "asymmetric") return isOld_ || rounding_ == "floor";
    return (transform_ == "half_pixel" || transform_ == "pytorch_half_pixel") &&
           (rounding_ == "round_prefer_floor" || rounding_ == "round_prefer_ceil");
  }

  /// The place in the input of each output position.
  Value coordinates(const Stretch& stretch) const {
    const Value at = cast(iota(graph_, {stretch.to}, 0), dtype_);
    const Value scale = cast(stretch.scale, dtype_);
    const Value last = number(stretch.from - 1);
    const Value steps = number(max(stretch.to - 1, 1));
    const Value isSingle = fromElements(graph_, {DType::Bool, {}}, {isEqual(stretch.to, 1)});
    if (crops()) {
      return where(isSingle, 0.5 * (stretch.start + stretch.end) * last,
                   stretch.start * last + at * (stretch.end - stretch.start) * last / steps);
    }
    if (transform_ == "asymmetric") return at / scale;
    if (transform_ == "align_corners") return at * last / steps;
    if (transform_ == "tf_half_pixel_for_nn") return where(equal(scale, 1), at, (at + 0.5) / scale);
    if (transform_ == "half_pixel") return (at + 0.5) / scale - 0.5;
    if (transform_ == "pytorch_half_pixel") return where(isSingle, 0.0, (at + 0.5) / scale - 0.5);
    if (transform_ != "half_pixel_symmetric") unknown("coordinate_transformation_mode", transform_);
    const Value size = number(stretch.from);
    return size / 2 * (1 - number(stretch.to) / (scale * size)) + (at + 0.5) / scale - 0.5;
  }

  Value rounded(Value place, Value scale) const {
    if (isOld_) return where(scale < 1, ceil(place), floor(place));
    if (rounding_ == "floor") return floor(place);
    if (rounding_ == "ceil") return ceil(place);
    const Value low = floor(place);
    if (rounding_ == "round_prefer_floor") return where(place - low <= 0.5, low, low + 1);
    if (rounding_ != "round_prefer_ceil") unknown("nearest_mode", rounding_);
    return where(place - low < 0.5, low, low + 1);
  }

  Value nearest(Value x, const Stretch& stretch, Value place) const {
    const Shape shape = replaced(x.shape(), stretch.axis, stretch.to);
    const Index at = graph_.scope().indices(shape);
    const Value positions = clampedPosition(rounded(place, stretch.scale), stretch.from);
    return gather(x, shape, at, {stretch.axis}, {reindex(positions, shape, Index{at[stretch.axis]})});
  }

  Value interpolate(Value x, const Stretch& stretch, Value place) const {
    // Antialiasing widens the kernel by as much as the axis shrinks.
    const bool antialiases = node_.flag("antialias") && stretch.factor < 1;
    const int64_t radius = mode_ == "cubic" ? 2 : 1;
    const Value density = antialiases ? min(cast(stretch.scale, dtype_), 1) : number(1);
    Dim reach = radius;
    if (antialiases) {
      const Dim wanted = node_.elements(ceil(number(radius) / density))[0];
      reach = clamp(wanted, radius, (2 * stretch.from + 2) * radius);  // more only when the output is empty
    }

    const Shape table = {2 * reach, stretch.to};
    const Value neighbours =
        floor(place) + tabulate(graph_, {dtype_, table}, [&](const Index& at) { return at[0] + 1 - reach; });
    const Value distance = abs(neighbours - place) * density;
    Value weights =
        mode_ == "cubic" ? cubicWeight(distance, isOld_ ? -0.75 : node_.real("cubic_coeff_a")) : max(1 - distance, 0);
    const bool excludes = node_.flag("exclude_outside");
    if (excludes) weights = where((neighbours >= 0) & (neighbours < number(stretch.from)), weights, 0.0);
    if (excludes || antialiases) {
      const Value total = sum(weights, {0}, true);
      weights = weights / where(equal(total, 0), 1.0, total);
    }

    const Shape shape = join(replaced(x.shape(), stretch.axis, stretch.to), Shape{table[0]});
    const Index at = graph_.scope().indices(shape);
    auto spread = [&](Value values) { return reindex(values, shape, Index{at.back(), at[stretch.axis]}); };
    const Value elements =
        gather(x, shape, slice(at, 0, -1), {stretch.axis}, {spread(clampedPosition(neighbours, stretch.from))});
    // An infinity must not leak into neighbours that give it no weight, as all do along an axis that keeps its size.
    const Value terms = where(equal(spread(weights), 0), 0.0, cast(elements, dtype_) * spread(weights));
    return reduceTrailing(ScalarOp::Add, terms, x.rank());
  }

  const Node& node_;
  Graph& graph_;
  Value x_;
  bool isOld_;
  std::string mode_;
  std::string transform_;
  std::string rounding_;
  DType dtype_;  // of coordinates and weights
  std::vector<Stretch> stretches_;
};

}  // namespace

Value resize(const Node& node) { return Resizer(node).run(); }

}  // namespace vmx::compiler
