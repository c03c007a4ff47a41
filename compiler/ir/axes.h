#pragma once

#include "compiler/ir/graph.h"

namespace vmx::compiler {

/// The loop variables that run over a value.
inline Index axesOf(Value value) { return value.graph().scope().indices(value.shape()); }

}  // namespace vmx::compiler
