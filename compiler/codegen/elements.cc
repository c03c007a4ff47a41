#include "compiler/codegen/elements.h"

#include <algorithm>
#include <limits>

#include "compiler/codegen/math.h"
#include "format/error.h"

namespace vmx::compiler {
namespace {

Val less(Val a, Val b, DType dtype) { return isSigned(dtype) ? a < b : lessUnsigned(a, b); }

/// Never traps; the graph checks for a divisor of 0 where that is an error.
Val divide(Val a, Val b, DType dtype) {
  if (isFloat(dtype)) return a / b;
  if (!isSigned(dtype)) return divideUnsigned(a, select(equal(b, 0), 1, b));
  const Val negates = equal(b, -1);
  const Val quotient = a / select(equal(b, 0) | negates, 1, b);
  return select(negates, -a, quotient);
}

/// Only `b` is tested, so that against a constant this is one instruction. LLVM would merge the two selections into one
/// that no longer is a minimum or maximum.
Val keepNan(Val result, Val b, DType dtype) { return isFloat(dtype) ? select(isNan(b), b, fenced(result)) : result; }

Val integerPower(Val base, Val exponent, DType dtype) {
  const int lanes = std::max(base.lanes(), exponent.lanes());
  const Val isInverse = less(exponent, Val(0).like(exponent), dtype);
  const Variable result(splat(Val(1).like(base), lanes));
  const Variable square(splat(base, lanes));
  const Variable rest(splat(select(isInverse, exponent & 1, exponent), lanes));
  base.code().loopWhile([&] { return math::anyLane(~equal(rest.get(), 0)); },
                        [&] {
                          result.set(select(equal(rest.get() & 1, 0), result.get(), result.get() * square.get()));
                          square.set(square.get() * square.get());
                          rest.set(shiftRightUnsigned(rest.get(), 1));
                        });
  return select(isInverse & ~equal(abs(base), 1), 0, result.get());
}

Val shift(ScalarOp op, Val a, Val count, DType dtype) {
  const Val inRange = lessUnsigned(count, bitsOf(dtype));
  const Val by = select(inRange, count, bitsOf(dtype) - 1);
  if (op == ScalarOp::ShiftRight && isSigned(dtype)) return a >> by;
  return select(inRange, op == ScalarOp::ShiftLeft ? a << by : shiftRightUnsigned(a, by), 0);
}

/// Whether the result may lie between or beyond the values of a dtype that is narrower than its register.
bool needsFitting(ScalarOp op) {
  return op != ScalarOp::Cast && op != ScalarOp::Bitcast && op != ScalarOp::Min && op != ScalarOp::Max &&
         op != ScalarOp::Select;
}

Val applyInRegisters(ScalarOp op, std::span<const Val> operands, DType from, DType to) {
  const Val a = operands.front();
  const Val b = operands.back();
  switch (op) {
    case ScalarOp::Cast:
    case ScalarOp::RoundToHalf: return castElement(a, from, to);
    case ScalarOp::Bitcast: return decode(bitcast(encode(a, from), memoryKindOf(to)), to);
    case ScalarOp::Copy: return a;
    case ScalarOp::Neg: return -a;
    case ScalarOp::Abs: return isUnsigned(from) ? a : abs(a);
    case ScalarOp::Not: return ~a;
    case ScalarOp::Floor: return isFloat(from) ? floor(a) : a;
    case ScalarOp::Ceil: return isFloat(from) ? ceil(a) : a;
    case ScalarOp::Round: return isFloat(from) ? roundToEven(a) : a;
    case ScalarOp::Sqrt: return sqrt(a);
    case ScalarOp::Exp: return math::exp(a);
    case ScalarOp::ExpBelowOne: return math::expBelowOne(a);
    case ScalarOp::Log: return math::log(a);
    case ScalarOp::Expm1: return math::expm1(a);
    case ScalarOp::Log1p: return math::log1p(a);
    case ScalarOp::Sin: return math::sin(a);
    case ScalarOp::Cos: return math::cos(a);
    case ScalarOp::Tan: return math::tan(a);
    case ScalarOp::Atan: return math::atan(a);
    case ScalarOp::Erf: return math::erf(a);
    case ScalarOp::Tanh: return math::tanh(a);
    case ScalarOp::Gelu: return math::gelu(a);
    case ScalarOp::Add: return a + b;
    case ScalarOp::Sub: return a - b;
    case ScalarOp::SquaredDifference: return (a - b) * (a - b);
    case ScalarOp::Mul: return a * b;
    case ScalarOp::Div: return divide(a, b, from);
    case ScalarOp::Min: return keepNan(select(less(b, a, from), b, a), b, from);
    case ScalarOp::Max: return keepNan(select(less(a, b, from), b, a), b, from);
    case ScalarOp::Pow: return isFloat(from) ? math::pow(a, b) : integerPower(a, b, from);
    case ScalarOp::Remainder: return math::remainder(a, b);
    case ScalarOp::ShiftLeft:
    case ScalarOp::ShiftRight: return shift(op, a, b, from);
    case ScalarOp::And: return a & b;
    case ScalarOp::Or: return a | b;
    case ScalarOp::Xor: return a ^ b;
    case ScalarOp::Equal: return equal(a, b);
    case ScalarOp::Less: return less(a, b, from);
    case ScalarOp::AtMost: return isFloat(from) ? a <= b : ~less(b, a, from);
    case ScalarOp::Select: return select(a, operands[1], b);
  }
  throw InternalError("unknown scalar op");
}

}  // namespace

Val applyScalarOp(ScalarOp op, std::span<const Val> operands, DType from, DType to) {
  const Val result = applyInRegisters(op, operands, from, to);
  return needsFitting(op) ? fitTo(result, to) : result;
}

Val neutralElement(Code& code, ScalarOp combine, DType dtype) {
  const Kind kind = registerKindOf(dtype);
  if (combine == ScalarOp::Add || combine == ScalarOp::Mul) return code.integer(combine == ScalarOp::Mul ? 1 : 0, kind);
  const bool largest = combine == ScalarOp::Min;
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  if (isFloat(dtype)) return code.real(largest ? kInfinity : -kInfinity, kind);
  const int64_t least = isSigned(dtype) ? static_cast<int64_t>(~uint64_t{0} << (bitsOf(dtype) - 1)) : 0;
  return code.integer(largest ? ~least : least, kind);
}

}  // namespace vmx::compiler
