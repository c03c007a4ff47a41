#include "compiler/cpu/matmul/blocked_driver.h"

#include "compiler/cpu/matmul/depth_blocks.h"

namespace vmx::compiler {

void emitBlocked(Evaluator& e, const BlockedMatMul& matmul) {
  Code& code = e.code();
  const DepthBlocks depth(e, matmul.sumKind, matmul.mostBlocks, matmul.totalsOffset);
  const Val tiles = ceilDiv(matmul.rows, matmul.tileRows);
  const EvenShares rowsOf(matmul.rows, tiles);
  auto emitTile = [&](Val block, Val number) {
    TileStep step = {.block = block,
                     .isLastBlock = equal(block + 1, matmul.blocks),
                     .number = number,
                     .rows = rowsOf[number],
                     .accumulates = depth.accumulates(block)};
    // Sums that are used up after one block need no place of their own.
    const Val row = matmul.epilogue ? select(equal(matmul.blocks, 1), 0, number * matmul.tileRows) : step.rows.first;
    step.sums = advance(matmul.sums, row * matmul.sumStride, matmul.sumKind);
    matmul.multiply(step);
    depth.collect(block, step.isLastBlock, step.sums, step.rows.count * matmul.sumStride);
    if (matmul.epilogue) code.when(step.isLastBlock, [&] { e.inBlock([&] { matmul.epilogue(step); }); });
  };
  code.loop(matmul.blocks, [&](Val block) {
    e.inBlock([&] {
      if (matmul.startBlock) matmul.startBlock(block, tiles);
      code.loop(tiles, [&](Val number) { e.inBlock([&] { emitTile(block, number); }); });
    });
  });
}

}  // namespace vmx::compiler
