#pragma once

#include "compiler/ir/graph.h"
#include "compiler/precision.h"

namespace vmx::compiler {

/// Weights [k, n] that are quantised in blocks along k. The last block may be padded.
struct BlockWeights {
  int bits = 0;
  int64_t block = 0;
  Value codes;   // uint8 [blocks * block, n]
  Value scales;  // [blocks, n]
  Value zeros;   // uint8 [blocks, n], or missing for the middle of the codes' range
};

/// Rounds float32 weights to WeightFormat::Int8 or Int4.
BlockWeights inBlocks(Value weights, WeightFormat format);

/// A table of embeddings in the shape of a matmul's transposed weights is rounded to blocks as those will be.
void roundTiedTables(Graph& graph, WeightFormat format, int64_t panelWidth);

}  // namespace vmx::compiler
