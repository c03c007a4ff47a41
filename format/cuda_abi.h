#pragma once

#include <array>
#include <cstdint>
#include <string_view>

#include "format/kernel_abi.h"

// What the runtime and the kernels of a CUDA function expect of each other.
//
// A kernel is a PTX `.entry` that runs as a one-dimensional grid of `work` blocks of `Kernel.threads` threads, with
// `Kernel.shared_bytes` of dynamic shared memory. Each of its parameters has 64 bits. In order, they are
//   - the launch's buffers, as device addresses, and then its integers;
//   - the address of the scratch, which has the launch's `scratch` bytes in all. It keeps its contents from one launch
//     to the next if the later asks for no more than the earlier did. A launch with no work asks too;
//   - the address of the context's CudaFault;
//   - the launch's site.

namespace vmx {

/// The target of an image that holds PTX.
inline constexpr std::string_view kCudaTarget = "cuda";
/// Images with a target such as "sm_90" hold the machine code of the PTX images, in the same order.
inline constexpr std::string_view kCudaCardPrefix = "sm_";

constexpr bool isForCuda(std::string_view target) {
  return target == kCudaTarget || target.starts_with(kCudaCardPrefix);
}

/// Inputs and outputs on a device start at a multiple of this; all else at one of kBufferAlignment.
inline constexpr int64_t kCudaTensorAlignment = 16;

/// The parameters that follow the integers.
inline constexpr uint32_t kCudaTrailingParameters = 3;
// What every device from sm_80 on allows.
inline constexpr uint32_t kMaxCudaParameters = 512;
inline constexpr uint32_t kMaxCudaThreads = 1024;
inline constexpr uint32_t kMaxCudaSharedBytes = 99 << 10;
inline constexpr int64_t kMaxCudaBlocks = (int64_t{1} << 31) - 1;

/// A thread that meets fault k > 0 swaps `id` from 0 to `site << 32 | k` atomically, and writes `values` if it won.
/// Later kernels still run, so it then goes on without the access that was at fault.
struct CudaFault {
  uint64_t id;
  std::array<int64_t, kMaxFaultValues> values;
};

/// The integers of `gemm`, in order. For each of `batch` matmuls, c = a * b + bias, where a is m x k, b is k x n and
/// bias has n elements of c's type. Matrices lie row by row, but b column by column if it is transposed.
/// Pitches, from one such row or column to the next, and strides, from one matmul to the next, count elements.
struct GemmShape {
  int64_t m, n, k, batch;
  int64_t pitchA, pitchB, pitchC;
  int64_t strideA, strideB, strideC;
  int64_t transposesB;
  /// DTypes: F32, F16 or BF16. Sums are float32.
  int64_t operandType, resultType;
  /// Whether float32 operands may be rounded to tf32.
  int64_t allowsTf32;
  /// Whether the last buffer is a matrix that is added to the result, and lies as c does. It may be left out, for 0.
  int64_t hasAddend;
};

inline constexpr size_t kGemmIntegers = sizeof(GemmShape) / sizeof(int64_t);

}  // namespace vmx
