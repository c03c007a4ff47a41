#pragma once

#include "compiler/emit/module.h"
#include "compiler/ir/signature.h"
#include "compiler/remark.h"

namespace vmx::compiler {

/// Fuses a graph that the target has lowered into kernels, plans its memory and adds its bytecode to the module. It
/// gives a remark on each heavy operation.
std::vector<Remark> emitFunction(Graph& graph, const Signature& signature, const Target& target, Module& module);

}  // namespace vmx::compiler
