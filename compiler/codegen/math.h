#pragma once

#include <span>

#include "compiler/codegen/code.h"

// Elementary functions of floats, in plain arithmetic so that they vectorise and need no library on any target.
// NaN gives NaN. The tests hold them to the bounds in docs/operators.md.
namespace vmx::compiler::math {

/// With the constant term first.
Val polynomial(Val x, std::span<const double> coefficients);

/// fraction * 2^exponent, both as floats.
struct Scaled {
  Val fraction;
  Val exponent;
};
/// For a positive, finite x. The fraction lies within a factor of sqrt 2 of 1.
Scaled splitNearOne(Val x);
/// The exponent is an integer as wide as x.
Val timesPowerOfTwo(Val x, Val exponent);

/// A scalar bool.
inline Val anyLane(Val mask) { return ~equal(laneBits(mask), 0); }

Val exp(Val x);
Val expm1(Val x);
/// For x <= 0. Results too small to be normal are 0.
Val expBelowOne(Val x);
Val log(Val x);
Val log1p(Val x);
Val pow(Val x, Val y);
/// C's fmod.
Val remainder(Val x, Val y);
Val tanh(Val x);
Val erf(Val x);
Val gelu(Val x);

Val sin(Val x);
Val cos(Val x);
Val tan(Val x);
Val atan(Val x);

}  // namespace vmx::compiler::math
