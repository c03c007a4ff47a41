#pragma once

#include "compiler/cpu/evaluator.h"
#include "compiler/cpu/isa/microkernel.h"
#include "compiler/cpu/prefetch.h"
#include "compiler/cpu/tuning.h"

namespace vmx::compiler {

/// sums[rows, columns] (+)= left[rows, depth] * panel[depth, columns], for at most a microkernel's tile. Strides are in
/// elements. It may write as many columns of the sums as the panel has.
struct Tile {
  Val left;
  Val leftStride;
  Val panel;
  Val depth;
  Val sums;
  Val sumStride;
  Val rows;
  Val columns;
  Val accumulates = 0;
  Val chainLength = tuning::kChainLength;
  /// While it works it fetches `depth * fetchStep` bytes from `fetch` on into the second-level cache.
  Val fetch;
  Val fetchStep = 0;
  /// With this, those bytes are instead a stream, and it fetches ahead of them. The step is then a whole
  /// row of the panel or half of one.
  Stream stream;
  /// For bytes, room for twice `left`.
  Val halves;
  /// The panel has been through zipPanel, and is at most a depth block.
  bool isZipped = false;

  std::vector<Val*> values() {
    return {&left,        &leftStride,  &panel, &depth,     &sums,       &sumStride,    &rows,  &columns,
            &accumulates, &chainLength, &fetch, &fetchStep, &stream.end, &stream.pages, &halves};
  }
};

/// Calls the best microkernel for these types, which all kernels of a module share.
void multiplyTile(Evaluator& e, const Tile& tile, const OperandTypes& types);

}  // namespace vmx::compiler
