#pragma once

#include "compiler/shape/dim.h"

namespace vmx::compiler {

// False means "not proved", never "proved wrong".

Interval intervalOf(Dim dim);
/// Whether each term of the polynomial, and each sum of terms, lies in int64. Unlike the proofs below, it does not
/// count on the VM's check for overflow.
bool cannotOverflow(Dim dim);
bool provablyNonNegative(Dim dim);
bool provablyAtMost(Dim a, Dim b);
bool provablyLess(Dim a, Dim b);
/// Takes into account what the scope has learned since either was built.
bool provablyEqual(Dim a, Dim b);

}  // namespace vmx::compiler
