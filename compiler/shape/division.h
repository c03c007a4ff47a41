#pragma once

#include "compiler/shape/dim.h"

namespace vmx::compiler {

/// The `q` with `a = b * q` as polynomials, if there is one.
std::optional<Dim> exactQuotient(Dim a, Dim b);

}  // namespace vmx::compiler
