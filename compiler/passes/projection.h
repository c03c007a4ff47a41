#pragma once

#include "compiler/ir/graph.h"

// What the passes over matmuls with weights share.
namespace vmx::compiler {

/// Whether the op multiplies a matrix by constant weights.
bool isProjection(const Op& op);

/// Whether the op only moves elements about, so that a cast may as well come before it.
bool onlyMoves(const Op& op);

/// A cast that goes before any views, where it joins the kernel that makes the elements.
Value narrowed(Value value, DType dtype);

/// The float of 16 bits that all of a value's elements were widened from, or else its own dtype.
DType sourceTypeOf(Value value);

}  // namespace vmx::compiler
