#pragma once

#include "compiler/cuda/schedules.h"

namespace vmx::compiler::cuda {

/// What a matmul and a convolution both come down to. The loop variables are the batch, the rows, the column
/// and the depth. The operands have one dtype, and each float32 sum is the Result in `store`.
struct MatMul {
  Shape batch;
  Shape rows;
  Dim columns;
  Dim depth;
  Expr left = nullptr;
  Expr right = nullptr;
  Store store;

  int rowPosition() const { return static_cast<int>(batch.size()); }
  int columnPosition() const { return rowPosition() + static_cast<int>(rows.size()); }
  int depthPosition() const { return columnPosition() + 1; }
  Shape results() const { return join(join(batch, rows), Shape{columns}); }
};

/// Tiles that pass through shared memory, of a size that the bytecode picks.
std::vector<Stage> tiledStages(const MatMul& matmul, const StageContext& context);

/// The offer to cuBLASLt. None unless the matmul has plain matrices and no epilogue but a bias.
std::optional<Stage> libraryStage(const MatMul& matmul, const StageContext& context);

}  // namespace vmx::compiler::cuda
