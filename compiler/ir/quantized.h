#pragma once

#include "compiler/ir/graph.h"

// Builders of the products that the CPU has integer kernels for. Their weights are static.
namespace vmx::compiler {

/// Bytes, signed or not, that stand for (codes - zero) * scale. All have one shape, and the zero point may be missing.
/// Without a scale they stand for an int32, and with one for a float32.
struct Quantized {
  Value codes;
  Value zero;
  Value scale;
};

/// What a value was dequantised or centred from, if it was.
std::optional<Quantized> asQuantized(Value value);
/// The vector that `value` repeats along all other axes, or without an axis the scalar. Missing if it does not.
Value repeatedPart(Value value, std::optional<int> axis = std::nullopt);

/// Whether there is an integer kernel for these: one zero point and scale on the left, and one for each position of the
/// weights' `featureAxis`.
bool suitIntegerKernels(const Quantized& left, const Quantized& weights, int featureAxis);
/// Of [rows..., k] by [k, n].
Value integerProduct(const Quantized& left, const Quantized& weights);
/// Like convolution(), for one group or for channels that are a multiple of 4.
Value integerConvolution(const Quantized& image, const Quantized& weights, op::Conv window, const Shape& stops,
                         int64_t groups);

/// Weights [k, n] that are quantised in blocks along k. The last block may be padded.
struct BlockWeights {
  int bits = 0;
  int64_t block = 0;
  Value codes;   // uint8 [blocks * block, n]
  Value scales;  // [blocks, n]
  Value zeros;   // uint8 [blocks, n], or missing for the middle of the codes' range
};

/// Of float32 [m, k], for 4 or 8 bits and a block that is a power of two from 16 to 256.
Value blockProduct(Value left, const BlockWeights& weights, bool roundsLeft);

/// A matrix [k, n] as the CPU's products take it.
Value panelsOf(Value matrix);

}  // namespace vmx::compiler
