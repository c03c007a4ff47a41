#pragma once

#include "compiler/ir/graph.h"

namespace vmx::compiler {

/// op::Conv of an image [batch, sizes..., groups * channels] and weights [groups * features, taps..., channels]. The
/// caller has made sure that the shapes fit.
Value convolution(Value image, Value weights, op::Conv window, const Shape& stops, int64_t groups);

/// A matrix [groups * features, depth] in the panels of op::Conv.
Value convolutionPanels(Value matrix, int64_t groups);

}  // namespace vmx::compiler
