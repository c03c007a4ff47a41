#pragma once

#include "compiler/kernel/spec.h"
#include "compiler/shape/scope.h"

namespace vmx::compiler {

/// The same work with the longest inner loop that needs no division: loops of one step go, a loop whose variable is
/// divided is split, and neighbours that only ever step through memory together become one.
NestSpec shapeLoops(NestSpec nest, ShapeScope& scope, ExprPool& pool);

}  // namespace vmx::compiler
