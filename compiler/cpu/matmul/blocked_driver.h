// The loops around the microkernel, for matmuls, convolutions and attention alike, after Goto and van de Geijn,
// "Anatomy of High-Performance Matrix Multiplication" (2008). The right operand is a panel of a few columns. It is
// taken in depth blocks that stay in the cache while all tiles of the left operand's rows pass over them.

#pragma once

#include <functional>

#include "compiler/cpu/evaluator.h"
#include "compiler/cpu/shares.h"

namespace vmx::compiler {

/// One tile in one depth block.
struct TileStep {
  Val block;
  Val isLastBlock;
  Val number;  // of the tile
  Share rows;
  /// Where the tile's sums lie, and whether this step adds to them or replaces them.
  Val sums;
  Val accumulates;
};

/// Some rows times one panel.
struct BlockedMatMul {
  Kind sumKind = Kind::F32;
  int tileRows = 0;
  Val rows;
  /// The depth blocks, at least one, and a bound on their number.
  Val blocks;
  Dim mostBlocks = 1;

  /// With an epilogue, this is scratch with `tileRows` rows for each tile. Without, it is the result.
  Val sums;
  Val sumStride;
  /// See DepthBlocks.
  Val totalsOffset;

  /// Makes a block of the panel ready for that many tiles. May be empty.
  std::function<void(Val block, Val tiles)> startBlock;
  /// Calls the microkernel.
  std::function<void(const TileStep&)> multiply;
  /// Takes a tile's sums as soon as they are complete. May be empty.
  std::function<void(const TileStep&)> epilogue;
};

void emitBlocked(Evaluator& e, const BlockedMatMul& matmul);

}  // namespace vmx::compiler
