// The tables through which a direct convolution finds its windows. Functions that all convolutions share fill them.

#pragma once

#include "compiler/cpu/evaluator.h"
#include "compiler/cpu/shares.h"

namespace vmx::compiler {

/// Tables of int64 that lie one after another, `length` apart.
struct Tables {
  Val first;
  Val length;

  std::vector<Val*> values() { return {&first, &length}; }
  Val entry(int table, Val number) const { return advance(first, length * table + number, Kind::I64); }
};

/// For each run of a window, which has `extents` of them along its taps and then its channels: the distance from the
/// window's corner on each axis, the offset, and a mask of all rows.
void fillRunTables(Evaluator& e, const ConvSpec& conv, const Shape& extents, const Tables& tables);

/// For each pixel of a block: the batch, the output position on each axis, and the window's offset. Up to
/// kMostWindowRows entries after the block's last repeat that one.
void fillPixelTables(Evaluator& e, const ConvSpec& conv, const Share& block, const Tables& tables);

/// Only the offsets, for windows that lie `stride` apart.
void fillEvenOffsets(Evaluator& e, Dim stride, const Share& block, Val offsets);

}  // namespace vmx::compiler
