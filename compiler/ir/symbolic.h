#pragma once

#include "compiler/ir/graph.h"

namespace vmx::compiler {

/// Does an op on integer or bool tensors in expressions, if its operands' elements are known. This is what makes the
/// shape computations of an exported model vanish.
Value foldSymbolic(Graph& graph, const Attributes& attributes, const std::vector<Value>& operands, const Type& type);

}  // namespace vmx::compiler
