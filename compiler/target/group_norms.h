#pragma once

#include "compiler/ir/rewrite.h"

namespace vmx::compiler {

/// The image [batch, channels, spatial axes...] that `reshape` gives the group or instance norm of, if it does.
/// Exporters write those as a reshape into rows, a norm of rows, perhaps a scale and a shift for each row, and this
/// reshape back.
Value imageOfGroupNorm(const Op& reshape);

/// The same result from `image`, which is the new value of that image with its channels last, and in the same layout.
Value groupNormChannelsLast(const Op& reshape, Value image, const Rewriter& rewriter);

}  // namespace vmx::compiler
