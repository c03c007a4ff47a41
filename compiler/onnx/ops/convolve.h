#pragma once

#include "compiler/onnx/ops/sliding_window.h"

namespace vmx::compiler {

/// Convolves an image with weights [features, channels / groups, taps...], and adds `bias` [features] if there is one.
/// The caller has made sure that the shapes fit.
Value convolve(Value image, Value weights, Value bias, const Slides& slides, int64_t groups);

/// The first half of a transposed convolution with weights [channels, features / groups, taps...]: what each pixel adds
/// to each place of its window, as [batch, features, taps..., spatial axes...].
Value spreadPixels(Value image, Value weights, int64_t groups);

/// A convolution whose windows are laid out as [batch, groups, depth, pixels], where the depth
/// runs as in one feature's weights.
Value multiplyWindows(Value windows, Value weights, const Shape& outputs);

/// Adds a vector along an image's channels, if there is one.
Value addBias(Value image, Value bias);
/// A transposed convolution as a plain one with features for each place within a stride. There is no dilation, and the
/// taps are a multiple of the strides.
Value transposedByPhases(Value image, Value weights, const Slides& slides, int64_t groups);
/// The transposed convolution with one feature for each channel and no dilation.
Value depthwiseTransposed(Value image, Value weights, const Slides& slides);

}  // namespace vmx::compiler
