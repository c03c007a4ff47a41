#pragma once

#include "compiler/codegen/code.h"
#include "format/dtype.h"

// How generated code holds each dtype. A narrow float is held as the float32 of the same value, and a narrow integer
// as the int8. All is plain arithmetic, so no target needs a library; only CUDA converts float16 by instruction.
namespace vmx::compiler {

/// How an element lies in memory.
Kind memoryKindOf(DType dtype);
/// How it is held while it is worked on.
Kind registerKindOf(DType dtype);
Val decode(Val inMemory, DType dtype);
/// The value must be one that the dtype has.
Val encode(Val inRegister, DType dtype);
/// The element whose bytes in memory are the low ones of `bits`.
Val literal(Code& code, DType dtype, uint64_t bits);

/// Makes a result that was computed in the dtype's register a value of the dtype. Integers wrap. Floats round to
/// nearest even, and what is too large becomes infinite, or else NaN, or else the largest value.
Val fitTo(Val x, DType dtype);
Val castElement(Val x, DType from, DType to);

}  // namespace vmx::compiler
