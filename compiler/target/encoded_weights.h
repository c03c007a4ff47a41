#pragma once

#include <optional>

#include "compiler/ir/quantized.h"
#include "compiler/target/block_weights.h"
#include "compiler/target/selection.h"

// Quantised weights that meet floats. They stay codes in the file.
namespace vmx::compiler {

/// Whether an operand is quantised weights that would make the file too much larger as float32.
bool staysEncoded(const Selection& selection, Value operand);
Value decodedInEachRun(Encoding encoding);

/// The model's own blocks, if the kernel for blocks takes them.
std::optional<BlockWeights> blockWeightsOf(Selection& selection);
Value blockMatMul(const Selection& selection, Value left, const BlockWeights& weights, bool roundsLeft, int64_t width);

/// Of a convolution. The codes are packed while compiling. None unless each feature has one scale and zero point.
Value encodedPanelsOf(const Selection& selection, int64_t width);

}  // namespace vmx::compiler
