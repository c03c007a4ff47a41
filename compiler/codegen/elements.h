#pragma once

#include <array>
#include <span>

#include "compiler/codegen/conversions.h"
#include "compiler/ir/scalar_op.h"
#include "format/dtype.h"

// What the scalar ops mean in generated code, on every target.
namespace vmx::compiler {

/// `from` is the dtype of the last operand, and `to` that of the result.
Val applyScalarOp(ScalarOp op, std::span<const Val> operands, DType from, DType to);
/// One step of a reduction or a scan.
inline Val combined(ScalarOp combine, DType dtype, Val a, Val b) {
  return applyScalarOp(combine, std::array{a, b}, dtype, dtype);
}

/// The value that Add, Mul, Min or Max leaves its other operand unchanged with.
Val neutralElement(Code& code, ScalarOp combine, DType dtype);

}  // namespace vmx::compiler
