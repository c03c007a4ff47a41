// c = a * b for 32 x 32 matrices, by one warp for each quarter. b lies column by column.

#include <cuda_bf16.h>
#include <mma.h>

namespace wmma = nvcuda::wmma;

constexpr int kSize = 32;

template <typename Operand, int kDepth, typename Element, typename Sum>
__device__ void multiply(const Element* a, const Element* b, Sum* c) {
  const int row = threadIdx.x / 64 * 16;
  const int column = threadIdx.x / 32 % 2 * 16;
  wmma::fragment<wmma::matrix_a, 16, 16, kDepth, Operand, wmma::row_major> left;
  wmma::fragment<wmma::matrix_b, 16, 16, kDepth, Operand, wmma::col_major> right;
  wmma::fragment<wmma::accumulator, 16, 16, kDepth, Sum> sums;
  wmma::fill_fragment(sums, 0);
  for (int k = 0; k < kSize; k += kDepth) {
    wmma::load_matrix_sync(left, a + row * kSize + k, kSize);
    wmma::load_matrix_sync(right, b + column * kSize + k, kSize);
    if constexpr (kDepth == 8) {
      for (float& x : left.x) x = wmma::__float_to_tf32(x);
      for (float& x : right.x) x = wmma::__float_to_tf32(x);
    }
    wmma::mma_sync(sums, left, right, sums);
  }
  wmma::store_matrix_sync(c + row * kSize + column, sums, kSize, wmma::mem_row_major);
}

extern "C" __global__ void tf32(const float* a, const float* b, float* c) { multiply<wmma::precision::tf32, 8>(a, b, c); }
extern "C" __global__ void f16(const half* a, const half* b, float* c) { multiply<half, 16>(a, b, c); }
extern "C" __global__ void bf16(const nv_bfloat16* a, const nv_bfloat16* b, float* c) { multiply<nv_bfloat16, 16>(a, b, c); }
