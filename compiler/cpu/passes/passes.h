#pragma once

#include "compiler/cpu/isa/microkernel.h"
#include "compiler/cpu/target.h"
#include "compiler/target/selection.h"

namespace vmx::compiler {

/// The matmul or convolution in the form that its fastest kernel takes. New weights are only described; constant
/// folding computes them.
Value selectCpuKernel(Selection& selection, const Isa& isa, const CpuOptions& options);

/// A softmax over scores and one more column, which is then cut off, becomes one with a sink.
void findSinks(Graph& graph);
/// A result of a convolution that another one rounds to bfloat16 is stored as that, also for its other readers.
void keepBrainFloats(Graph& graph);
/// Gives the kernel for bfloat16 to the matmuls that are to round their operands and are no part of an attention.
void roundLoneMatMuls(Graph& graph);

}  // namespace vmx::compiler
