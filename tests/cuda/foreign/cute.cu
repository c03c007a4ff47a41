// c = a * b for a of 32 x 64 and b of 64 x 32, by four warps. The operands pass through cp.async and ldmatrix, and all
// fragment layouts are CuTe's. b lies column by column, unless the kernel's name says that it is read transposed.

#include <cute/tensor.hpp>

using namespace cute;

template <typename Element, typename Layout>
__device__ auto inShared(const Element* from, Layout layout, uint128_t* memory) {
  for (int i = threadIdx.x; i < size(layout) * sizeof(Element) / sizeof(uint128_t); i += blockDim.x) {
    SM80_CP_ASYNC_CACHEGLOBAL<uint128_t>::copy(reinterpret_cast<const uint128_t*>(from)[i], memory[i]);
  }
  return make_tensor(make_smem_ptr(reinterpret_cast<Element*>(memory)), layout);
}

template <typename Instruction, typename RightLoad = SM75_U32x2_LDSM_N, typename RightOrder = LayoutRight, typename Left,
          typename Right, typename Sum>
__device__ void multiply(const Left* a, const Right* b, Sum* c) {
  __shared__ uint128_t memory[2][32 * 64 * sizeof(Left) / sizeof(uint128_t)];
  const auto left = inShared(a, make_layout(Shape<_32, _64>(), LayoutRight()), memory[0]);
  const auto right = inShared(b, make_layout(Shape<_32, _64>(), RightOrder()), memory[1]);
  cp_async_fence();
  cp_async_wait<0>();
  __syncthreads();

  const auto mma = make_tiled_mma(Instruction(), Layout<Shape<_2, _2>>());
  auto own = mma.get_slice(threadIdx.x);
  auto leftFragment = own.partition_fragment_A(left);
  auto rightFragment = own.partition_fragment_B(right);
  auto load = [](auto tiled, auto from, auto& to) {
    auto slice = tiled.get_slice(threadIdx.x);
    copy(tiled, slice.partition_S(from), slice.retile_D(to));
  };
  load(make_tiled_copy_A(Copy_Atom<SM75_U32x4_LDSM_N, Left>(), mma), left, leftFragment);
  load(make_tiled_copy_B(Copy_Atom<RightLoad, Right>(), mma), right, rightFragment);
  auto results = own.partition_C(make_tensor(make_gmem_ptr(c), make_layout(Shape<_32, _32>(), LayoutRight())));
  auto sums = own.make_fragment_C(results);
  clear(sums);
  gemm(mma, leftFragment, rightFragment, sums);
  copy(sums, results);
}

extern "C" __global__ void tf32(const tfloat32_t* a, const tfloat32_t* b, float* c) {
  multiply<SM80_16x8x8_F32TF32TF32F32_TN>(a, b, c);
}
extern "C" __global__ void f16(const half_t* a, const half_t* b, float* c) {
  multiply<SM80_16x8x16_F32F16F16F32_TN>(a, b, c);
}
extern "C" __global__ void f16_transposed(const half_t* a, const half_t* b, float* c) {
  multiply<SM80_16x8x16_F32F16F16F32_TN, SM75_U16x4_LDSM_T, LayoutLeft>(a, b, c);
}
extern "C" __global__ void bf16(const bfloat16_t* a, const bfloat16_t* b, float* c) {
  multiply<SM80_16x8x16_F32BF16BF16F32_TN>(a, b, c);
}
extern "C" __global__ void s8(const int8_t* a, const int8_t* b, int* c) { multiply<SM80_16x8x32_S32S8S8S32_TN>(a, b, c); }
extern "C" __global__ void u8(const uint8_t* a, const int8_t* b, int* c) { multiply<SM80_16x8x32_S32U8S8S32_TN>(a, b, c); }
