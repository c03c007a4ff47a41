#pragma once

#include "compiler/cpu/target.h"
#include "compiler/target/selection.h"

// Matmuls and convolutions whose float32 operands are rounded to 16 bits.
namespace vmx::compiler {

/// What the operands are to be rounded to: bfloat16, int16, or else their own dtype.
DType roundedTypeOf(Selection& selection, const CpuOptions& options);

// These take the dtype that it gave, if that has 16 bits.
/// For constant weights.
Value selectRoundedMatMul(const Selection& selection, DType dtype, int64_t panelWidth);
Value selectRoundedConv(const Selection& selection, Value weights, DType dtype, int64_t panelWidth);

}  // namespace vmx::compiler
