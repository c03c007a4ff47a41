#pragma once

#include <string>

#include "compiler/ir/graph.h"

namespace vmx::compiler {

std::string toString(const Type& type);
/// One op a line, such as `%2 = map Add (%0, %1) : float32[batch, 8]`, after the function's contract.
std::string toString(const Graph& graph);

}  // namespace vmx::compiler
