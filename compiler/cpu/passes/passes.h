#pragma once

#include "compiler/cpu/isa/microkernel.h"
#include "compiler/cpu/target.h"
#include "compiler/target/selection.h"

namespace vmx::compiler {

/// The matmul or convolution in the form that its fastest kernel takes. New weights are only described; constant
/// folding computes them.
Value selectCpuKernel(Selection& selection, const Isa& isa, const CpuOptions& options);

/// A table of embeddings in the shape of a matmul's transposed weights is rounded to blocks as those will be.
void roundTiedTables(Graph& graph, WeightFormat format, int64_t panelWidth);
/// A softmax over scores and one more column, which is then cut off, becomes one with a sink.
void findSinks(Graph& graph);
/// A result of a convolution that another one rounds to bfloat16 is stored as that, also for its other readers.
void keepBrainFloats(Graph& graph);
/// Gives the kernel for bfloat16 to the matmuls that are to round their operands and are no part of an attention.
void roundLoneMatMuls(Graph& graph);
/// A table of embeddings that is also the weights of a matmul is read from that one's panels.
void shareTables(Graph& graph);
/// The weights of matmuls and the tables of gathers get 16 bits, if they lose nothing by it or were asked to.
void narrowWeights(Graph& graph, WeightFormat format);

}  // namespace vmx::compiler
