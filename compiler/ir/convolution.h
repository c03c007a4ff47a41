#pragma once

#include "compiler/ir/graph.h"

namespace vmx::compiler {

/// op::Conv of an image [batch, sizes..., groups * channels] and weights [groups * features, taps..., channels]. The
/// caller has made sure that the shapes fit.
Value convolution(Value image, Value weights, op::Conv window, const Shape& stops, int64_t groups);

/// Whether the window is 3x3 and takes every step.
bool suitsWinograd(const op::Conv& window);

}  // namespace vmx::compiler
