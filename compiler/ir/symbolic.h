// Arithmetic on integer tensors wraps, and the size algebra does not. So the algebra stands in for an op only where the
// result provably fits its dtype, or where an operator takes that result as a size.

#pragma once

#include "compiler/ir/graph.h"

namespace vmx::compiler {

/// Does an op on integer or bool tensors in expressions, if its operands' elements are known and nothing can wrap. This
/// is what makes the shape computations of an exported model vanish.
Value foldSymbolic(Graph& graph, const Attributes& attributes, const std::vector<Value>& operands, const Type& type);

/// The elements of a small tensor that an operator takes as sizes. Steps such as `height * width` are taken not to
/// wrap, and a run in which they would is refused. None if the elements depend on data, or come from a hash.
std::optional<std::vector<Dim>> elementsAsSizes(Value value);

}  // namespace vmx::compiler
