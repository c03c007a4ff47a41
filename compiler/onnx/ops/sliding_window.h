#pragma once

#include <string_view>
#include <vector>

#include "compiler/onnx/node.h"

// The geometry that convolutions and pools share. An image is [batch, channels, spatial axes...].
namespace vmx::compiler {

/// How a window moves along one spatial axis.
struct Slide {
  Dim size;     // of the image
  Dim taps;     // of the window
  Dim outputs;  // how many places the window takes
  int64_t stride = 1;
  int64_t dilation = 1;
  Dim before;  // the padding
  Dim after;

  Dim span() const { return (taps - 1) * dilation + 1; }
  /// May lie outside the image.
  Dim position(Dim output, Dim tap) const { return output * stride + tap * dilation - before; }
};

using Slides = std::vector<Slide>;

/// One field of every axis, such as &Slide::output positions.
Shape each(const Slides& slides, Dim Slide::* field);

/// An attribute that holds `count` numbers of at least `least`, which is also their default.
std::vector<int64_t> numbersPerAxis(const Node& node, std::string_view name, size_t count, int64_t least);

/// What a window gives that is larger than its padded input by less than a stride.
enum class Overhang : uint8_t { NoOutput, OneOutput };

/// From the node's strides, dilations, pads, auto_pad and ceil_mode.
Slides slidesOver(const Node& node, const Shape& sizes, const Shape& taps, Overhang overhang = Overhang::NoOutput);
/// The slides that take `outputs` places, and so the sizes that a transposed convolution or an unpooling gives. Also
/// reads output_padding and output_shape.
Slides slidesTaking(const Node& node, const Shape& outputs, const Shape& taps);

/// The view [batch, channels, outputs..., taps...] of an image, with `fill` for its padding.
Value windowsOf(Value image, const Slides& slides, double fill);
/// The image in which each element of [batch, channels, taps..., outputs...] is added to its place.
Value overlapAdd(Value windows, const Slides& slides);

/// Combines all axes after the first `kept`, with a loop for each, so that a view of windows needs no division.
Value reduceTrailing(ScalarOp combine, Value x, int kept);

}  // namespace vmx::compiler
