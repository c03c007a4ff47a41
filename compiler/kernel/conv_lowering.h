#pragma once

#include "compiler/kernel/element_reader.h"

namespace vmx::compiler {

/// The spec of a convolution, whose `store` is given in the loop variables of the op's result.
ConvSpec lowerConv(const Op& op, const op::Window& window, Store store, ElementReader& reader);

}  // namespace vmx::compiler
