#pragma once

#include <array>
#include <cstdint>
#include <string_view>

// What can be done to one element. Operands share a dtype, which is the result's, except where a line says otherwise.
// Integers wrap, and no operation traps.
// clang-format off
#define VMX_SCALAR_OPS(X) \
  X(Cast, 1)      /* to any dtype */ \
  X(RoundToHalf, 1) /* a Cast to float16 that the model asks for, until keepFloat32 has told it from the others */ \
  X(Bitcast, 1)   /* to a dtype of the same width */ \
  X(Copy, 1)      /* its operand, laid out in the order of its own axes once it is folded or stored */ \
  X(Neg, 1) \
  X(Abs, 1) \
  X(Not, 1)       /* of each bit */ \
  X(Floor, 1) \
  X(Ceil, 1) \
  X(Round, 1)     /* halves to even */ \
  X(Sqrt, 1) \
  X(Exp, 1) \
  X(ExpBelowOne, 1) /* of an operand that is not positive; results too small to be normal are 0 */ \
  X(Log, 1) \
  X(Expm1, 1) \
  X(Log1p, 1) \
  X(Sin, 1) \
  X(Cos, 1) \
  X(Tan, 1) \
  X(Atan, 1) \
  X(Erf, 1) \
  X(Tanh, 1) \
  X(Gelu, 1) \
  X(Add, 2) \
  X(Sub, 2) \
  X(SquaredDifference, 2) \
  X(Mul, 2) \
  X(Div, 2)       /* integers round toward 0 */ \
  X(Min, 2)       /* NaN if either is */ \
  X(Max, 2) \
  X(Pow, 2)       /* integers round toward 0 */ \
  X(Remainder, 2) /* of floats, exact, with the sign of the first */ \
  X(ShiftLeft, 2) /* by a count out of range, all bits are shifted out */ \
  X(ShiftRight, 2) \
  X(And, 2) \
  X(Or, 2) \
  X(Xor, 2) \
  X(Equal, 2)     /* gives bool */ \
  X(Less, 2)      /* gives bool */ \
  X(AtMost, 2)    /* gives bool */ \
  X(Select, 3)    /* by a bool, which comes first */
// clang-format on

namespace vmx::compiler {

enum class ScalarOp : uint8_t {
#define VMX_ENUMERATOR(name, arity) name,
  VMX_SCALAR_OPS(VMX_ENUMERATOR)
#undef VMX_ENUMERATOR
};

struct ScalarOpInfo {
  std::string_view name;
  size_t arity;
};

inline constexpr std::array kScalarOps = {
#define VMX_ENTRY(name, arity) ScalarOpInfo{#name, arity},
    VMX_SCALAR_OPS(VMX_ENTRY)
#undef VMX_ENTRY
};

constexpr const ScalarOpInfo& infoOf(ScalarOp op) { return kScalarOps[static_cast<int>(op)]; }

constexpr bool isComparison(ScalarOp op) {
  return op == ScalarOp::Equal || op == ScalarOp::Less || op == ScalarOp::AtMost;
}

}  // namespace vmx::compiler
