#pragma once

#include "compiler/emit/module.h"
#include "compiler/ir/signature.h"

namespace vmx::compiler {

/// Fuses a graph into kernels, plans its memory and adds its bytecode to the module as a function for the graph's
/// back end.
void emitFunction(Graph& graph, const Signature& signature, Module& module);

}  // namespace vmx::compiler
