#pragma once

#include "compiler/cuda/schedules.h"
#include "compiler/cuda/tensor_cores.h"

namespace vmx::compiler::cuda {

/// What a matmul and a convolution both come down to. The loop variables are the batch, the rows, the column
/// and the depth. Each sum is the Result in `store`.
struct MatMul {
  Shape batch;
  Shape rows;
  Dim columns;
  Dim depth;
  /// They have one dtype, unless the right one is decoded. Four bytes make one int32, which the depth counts.
  Expr left = nullptr;
  Expr right = nullptr;
  Store store;
  /// None if the tensor cores do not serve.
  std::optional<Operands> operands;
  /// The right operand is weights that need no more rounding.
  bool isRightRounded = false;
  /// If not 0, the right operand is a float32 worked out from panels, best for so many steps of the depth at once.
  int64_t decodedRun = 0;
  /// Of a convolution, the depth that one tap takes.
  Dim depthOfTap;

  int rowPosition() const { return static_cast<int>(batch.size()); }
  int columnPosition() const { return rowPosition() + static_cast<int>(rows.size()); }
  int depthPosition() const { return columnPosition() + 1; }
  Shape results() const { return join(join(batch, rows), Shape{columns}); }
  DType sumType() const { return bitsOf(left->dtype) == 16 ? DType::F32 : left->dtype; }
  bool hasBytes() const { return operands && operandBytesOf(*operands) == 1; }
};

MatMul matMulOf(const MatMulSpec& spec, const StageContext& context);
/// The left matrix has a row for each window, and is never stored.
MatMul matMulOf(const ConvSpec& conv, const StageContext& context);
/// For a remark.
std::string nameOfOperands(const MatMul& matmul);

/// Tiles that pass through shared memory, of a size that the bytecode picks.
std::vector<Stage> tiledStages(const MatMul& matmul, const StageContext& context);

/// The offer to cuBLASLt, and then a stage for any epilogue that it cannot apply. None unless the matrices are plain.
std::vector<Stage> libraryStages(const MatMul& matmul, const StageContext& context);

}  // namespace vmx::compiler::cuda
