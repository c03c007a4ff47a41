#pragma once

#include "compiler/emit/module.h"
#include "compiler/emit/size_emitter.h"
#include "compiler/ir/signature.h"

namespace vmx::compiler {

/// Writes the start of a function, which binds the input symbols and enforces the contract.
void emitEntry(const Signature& signature, const ShapeScope& scope, Assembler& assembler, SizeEmitter& sizes,
               Module& module);

/// Fills in a function's name, inputs, outputs, symbols and contract.
void describeFunction(const Signature& signature, const Graph& graph, fb::FunctionT& function);

}  // namespace vmx::compiler
