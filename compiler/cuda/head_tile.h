#pragma once

#include <optional>

#include "compiler/cuda/evaluator.h"
#include "compiler/cuda/tensor_cores.h"

namespace vmx::compiler::cuda {

/// Some rows of a head's queries, keys or values in shared memory, as operands of the tensor cores. What lies beyond
/// the last row or column is 0.
///
/// If they are computed from one load, that can be fetched ahead by asynchronous copies. These go to a staging area in
/// which each thread has its own vectors, so they need no barrier.
struct HeadTile {
  struct Axis {
    int position = 0;
    Dim extent;
  };
  struct Staged {
    Expr load = nullptr;
    /// Of the vector that the loop variable at position::kTemporary names.
    Dim offset;
  };

  static std::optional<Staged> stagedOf(Expr element, Axis row, Axis column, ShapeScope& scope);

  int64_t columns() const { return roundUp(column.extent, 2 * kFragmentColumns).constant(); }
  /// The spare bytes put eight rows in different banks.
  int64_t pitch() const { return columns() * operandBytesOf(operands) + kVectorBytes; }
  int64_t end() const { return offset + rows * pitch(); }
  int64_t stagedBytes() const { return staged ? rows * columns() * bytesOf(staged->load->dtype) : 0; }
  Val at(Evaluator& e, Val rowInTile, Val byte) const {
    return advance(e.shared(), rowInTile * pitch() + byte + offset, Kind::I8);
  }

  /// Starts the copies, if there are any, and commits them.
  void fetch(Evaluator& e, Val firstRow) const;
  /// Follows `fetch` with the same row.
  void fill(Evaluator& e, Val firstRow) const;

  Expr element = nullptr;
  Axis row;
  Axis column;
  Operands operands = Operands::Tf32;
  int64_t rows = 0;
  int64_t offset = 0;
  std::optional<Staged> staged;
  int64_t stagingOffset = 0;
};

}  // namespace vmx::compiler::cuda
