#include "compiler/cpu/planning.h"

#include "compiler/cpu/tuning.h"

namespace vmx::compiler {

// The threads take the items in rounds, so the time is that of a block times the rounds. It tries the blocks that just
// fill one, two and four times the rounds of the fewest, and takes each that saves an eighth.
Dim blocksFor(const CuttableAxis& axis, Dim threads) {
  const Dim items = max(axis.itemsInBlock, 1);
  const Dim most = max(axis.mostBlocks, axis.fewestBlocks);
  if (most == axis.fewestBlocks) return most;
  const Dim fewestRounds = ceilDiv(axis.fewestBlocks * items, threads);
  Dim blocks = axis.fewestBlocks;
  Dim rounds = fewestRounds;
  for (const int64_t times : {1, 2, 4}) {
    const Dim finer = min(floorDiv(fewestRounds * threads * times, items), most);
    const Dim finerRounds = ceilDiv(finer * items, threads);
    const Dim pays = isLess(finerRounds * blocks * 8, rounds * finer * 7);
    blocks = select(pays, finer, blocks);
    rounds = select(pays, finerRounds, rounds);
  }
  return blocks;
}

Dim longItemsFor(Dim units, Dim threads) {
  const Dim perThread = clamp(floorDiv(units, threads * tuning::kUnitsInLongItem), 1, tuning::kMostLongItemsPerThread);
  return min(units, threads * perThread);
}

}  // namespace vmx::compiler
