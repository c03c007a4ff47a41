#pragma once

#include "compiler/ir/graph.h"

namespace vmx::compiler {

/// The simpler value that an op about to be added is equal to, or none. Every op passes through here, so the graph is
/// always in canonical form.
Value canonicalize(Graph& graph, const Attributes& attributes, const std::vector<Value>& operands, const Type& type);

}  // namespace vmx::compiler
