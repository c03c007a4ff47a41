#pragma once

#include <functional>

#include "compiler/ir/graph.h"

namespace vmx::compiler {

/// Two float tensors of one type.
struct Complex {
  Value real;
  Value imaginary;  // none stands for 0

  Complex each(const std::function<Value(Value)>& change) const {
    return {change(real), imaginary ? change(imaginary) : Value()};
  }
};

/// Cuts the last axis, or fills it up with zeros.
Value withLength(Value x, Dim length);

/// The first `bins` of the discrete Fourier transform along the last axis, which is not empty. `sign` is that of the
/// exponent. It takes time in proportion to n log n for any length n.
Complex fourierTransform(const Complex& x, Dim bins, int sign);

}  // namespace vmx::compiler
