#pragma once

#include <string_view>

#include "compiler/ir/graph.h"

namespace vmx::compiler {

/// Throws an InternalError, which names `stage`, unless every value and symbol is defined before it is used and every
/// op has the types that its primitive asks for.
void verify(const Graph& graph, std::string_view stage);

}  // namespace vmx::compiler
