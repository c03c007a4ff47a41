#pragma once

#include "compiler/ir/graph.h"

namespace vmx::compiler {

/// With `fill`, or else 0, where the shape is larger.
Value paddedTo(Value x, const Shape& shape, Value fill = {});
/// Whether an integer tensor is known to hold one number.
bool isEverywhere(Value integers, int64_t number);

// These lay out a matrix [k, n] as op::PackedMatMul takes it.
Value panelsOf(Value matrix, int64_t width);
/// For elements of 16 bits.
Value pairPanelsOf(Value matrix, int64_t width);
/// For uint8 codes of 4, 5, 6 or 8 bits.
Value wordPanelsOf(Value codes, int bits, int64_t width);
/// The codes in such panels, as uint32. `columns` has the result's shape, whose last axis runs along k.
Value columnsOfWordPanels(Value panels, int bits, Value columns);
inline constexpr int kBytesInWord = 4;

}  // namespace vmx::compiler
