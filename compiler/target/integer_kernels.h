#pragma once

#include "compiler/target/selection.h"

namespace vmx::compiler {

// Each gives the result by an exact kernel for bytes, or else nothing. If an operand is quantised, the selection then
// has the reason.
Value selectIntegerMatMul(Selection& selection, DType leftBytes, int64_t panelWidth);
Value selectIntegerConv(Selection& selection, DType leftBytes, int64_t panelWidth);

}  // namespace vmx::compiler
