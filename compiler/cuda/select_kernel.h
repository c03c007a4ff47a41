#pragma once

#include "compiler/precision.h"
#include "compiler/target/selection.h"

namespace vmx::compiler::cuda {

/// Weights that a kernel has to decode lie in panels of this width, in which neighbouring threads read neighbouring
/// words. All others have panels of one column, and so run along the depth, as tensor cores read them.
inline constexpr int64_t kDecodedPanelWidth = 64;

/// The matmul or convolution in the form that its fastest kernel takes. Constant folding computes the new weights.
Value selectKernel(Selection& selection, Precision precision, WeightFormat format);

}  // namespace vmx::compiler::cuda
