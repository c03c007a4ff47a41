#pragma once

#include "compiler/cpu/evaluator.h"

// The steps of Winograd's F(m, 3) in two dimensions, for m of 2 or 4, as functions that the kernels of a module share.
// A patch of m + 2 pixels square gives m square outputs. Transformed, it has as many points as pixels, and at each
// point the convolution is a plain matmul of patches by channels and channels by features. Strides are in
// elements. The image and the weights may be bfloat16, and all the rest is float32.
namespace vmx::compiler::winograd {

/// Transformed patches lie as [point][chunk of channels][patch][channel in the chunk].
inline constexpr int64_t kChunk = 16;
/// The number of channels must be a multiple of this.
inline constexpr int64_t kChannelStep = 4;
inline constexpr int64_t kTaps = 9;

/// Memory that holds a matrix for each point.
struct Points {
  Val first;
  Val stride;

  std::vector<Val*> values() { return {&first, &stride}; }
};

struct Patch {
  Val corner;  // the address of its first pixel, which may lie outside the image
  Val rowStride;
  Val columnStride;
  /// Bit k is set if its k-th row or column lies in the image. The others read `zeros`.
  Val rowsInside;
  Val columnsInside;
  Val zeros;

  std::vector<Val*> values() { return {&corner, &rowStride, &columnStride, &rowsInside, &columnsInside, &zeros}; }
};
void transformPatch(Evaluator& e, int m, DType dtype, const Patch& patch, int64_t channels, const Points& to,
                    Val chunkStride);

/// Some channels of a panel of weights. With bfloat16, they and the stride count pairs.
struct Weights {
  Val first;
  Val tapStride;
  Val channels;
  int64_t width = 0;

  std::vector<Val*> values() { return {&first, &tapStride, &channels}; }
};
/// Gives a matrix [channels, width] at each point.
void transformWeights(Evaluator& e, int m, DType dtype, const Weights& weights, const Points& to);

/// At each point, sums[patches, columns] (+)= patches[patches, depth] * weights[depth, columns].
struct MatMuls {
  Val points;
  Points patches;
  Val chunkStride;
  Points weights;
  Points sums;
  Val patchCount;
  Val depth;
  Val columns;
  Val accumulates;
  /// These are fetched into the second-level cache meanwhile. Their width is that of the rows of `weights` and `sums`.
  Weights next;

  std::vector<Val*> values() {
    return {&points,         &patches.first, &patches.stride, &chunkStride,    &weights.first,
            &weights.stride, &sums.first,    &sums.stride,    &patchCount,     &depth,
            &columns,        &accumulates,   &next.first,     &next.tapStride, &next.channels};
  }
};
void multiply(Evaluator& e, const MatMuls& matmuls);

/// From one row of the sums at each point, gives the outputs as [m][m][width].
void transformSums(Evaluator& e, int m, const Points& sums, Val columns, int64_t width, Val outputs);

}  // namespace vmx::compiler::winograd
