#pragma once

#include "compiler/ir/graph.h"
#include "compiler/precision.h"

// Passes that look at the values of folded weights, to store fewer bytes of them.
namespace vmx::compiler {

/// A table of embeddings that is also the weights of a matmul is read from that one's panels.
void shareTables(Graph& graph);
/// The weights of matmuls and the tables of gathers get 16 bits, if they lose nothing by it or were asked to.
void narrowWeights(Graph& graph, WeightFormat format);

}  // namespace vmx::compiler
