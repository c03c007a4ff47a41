// Holds the runtime's own declarations against the toolkit's headers. It calls nothing.

#include <cublasLt.h>
#include <cuda.h>
#include <gtest/gtest.h>

#include <type_traits>

#include "vm/cuda/blas_library.h"
#include "vm/cuda/driver.h"

namespace vmx::cuda {
namespace {

template <typename T>
concept Complete = requires { sizeof(T); };

/// Whether the two are passed alike, and point to things that are laid out alike.
template <typename Ours, typename Theirs>
constexpr bool agree() {
  if constexpr (std::is_pointer_v<Ours> && std::is_pointer_v<Theirs>) {
    using A = std::remove_cv_t<std::remove_pointer_t<Ours>>;
    using B = std::remove_cv_t<std::remove_pointer_t<Theirs>>;
    if constexpr (Complete<A> && Complete<B>) return agree<A, B>();
    return true;
  }
  return sizeof(Ours) == sizeof(Theirs) && std::is_pointer_v<Ours> == std::is_pointer_v<Theirs> &&
         std::is_floating_point_v<Ours> == std::is_floating_point_v<Theirs>;
}

template <typename Ours, typename Theirs>
constexpr bool kAgree = false;
template <typename... Ours, typename Result, typename... Theirs>
  requires(sizeof...(Ours) == sizeof...(Theirs))
constexpr bool kAgree<int(Ours...), Result(Theirs...)> = agree<int, Result>() && (agree<Ours, Theirs>() && ...);

#define VMX_EXPECT_AGREES(member, symbol, ...) EXPECT_TRUE((kAgree<int(__VA_ARGS__), decltype(symbol)>)) << #symbol;

TEST(Declarations, DriverFunctions){VMX_CUDA_FUNCTIONS(VMX_EXPECT_AGREES)}

TEST(Declarations, DriverNumbers) {
  EXPECT_EQ(kOutOfMemory, CUDA_ERROR_OUT_OF_MEMORY);
  EXPECT_EQ(kComputeMode, CU_DEVICE_ATTRIBUTE_COMPUTE_MODE);
  EXPECT_EQ(kProhibitedMode, CU_COMPUTEMODE_PROHIBITED);
  EXPECT_EQ(kRelaxedCapture, CU_STREAM_CAPTURE_MODE_RELAXED);
  EXPECT_EQ(kNoDevice, CUDA_ERROR_NO_DEVICE);
  EXPECT_EQ(kComputeCapabilityMajor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR);
  EXPECT_EQ(kComputeCapabilityMinor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR);
  EXPECT_EQ(kMultiprocessorCount, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT);
  EXPECT_EQ(kMaxDynamicSharedBytes, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES);
  EXPECT_EQ(kJitErrorLog, CU_JIT_ERROR_LOG_BUFFER);
  EXPECT_EQ(kJitErrorLogBytes, CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES);
  EXPECT_EQ(kEventWithoutTiming, CU_EVENT_DISABLE_TIMING);
}

TEST(Declarations, KernelNode) {
  using Theirs = CUDA_KERNEL_NODE_PARAMS_v2;
  EXPECT_EQ(offsetof(KernelNode, gridX), offsetof(Theirs, gridDimX));
  EXPECT_EQ(offsetof(KernelNode, blockX), offsetof(Theirs, blockDimX));
  EXPECT_EQ(offsetof(KernelNode, sharedBytes), offsetof(Theirs, sharedMemBytes));
  EXPECT_EQ(offsetof(KernelNode, parameters), offsetof(Theirs, kernelParams));
  EXPECT_EQ(offsetof(KernelNode, context), offsetof(Theirs, ctx));
}

}  // namespace

namespace blas {
namespace {

TEST(Declarations, BlasFunctions){VMX_BLAS_FUNCTIONS(VMX_EXPECT_AGREES)}

TEST(Declarations, BlasNumbers) {
  const std::vector<std::pair<int64_t, int64_t>> pairs = {
      {kAllocationFailed, CUBLAS_STATUS_ALLOC_FAILED},
      {kF32, CUDA_R_32F},
      {kF16, CUDA_R_16F},
      {kBf16, CUDA_R_16BF},
      {kComputeF32, CUBLAS_COMPUTE_32F},
      {kComputeTf32, CUBLAS_COMPUTE_32F_FAST_TF32},
      {kTransposeA, CUBLASLT_MATMUL_DESC_TRANSA},
      {kEpilogue, CUBLASLT_MATMUL_DESC_EPILOGUE},
      {kBiasPointer, CUBLASLT_MATMUL_DESC_BIAS_POINTER},
      {kBatchCount, CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT},
      {kBatchStride, CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET},
      {kMaxWorkspace, CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES},
      {kReductionSchemes, CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK},
      {kAlignmentA, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES},
      {kAlignmentB, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES},
      {kAlignmentC, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES},
      {kAlignmentD, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES},
      {kPlain, CUBLASLT_EPILOGUE_DEFAULT},
      {kBias, CUBLASLT_EPILOGUE_BIAS},
      {kReduceInComputeType, CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE},
      {1, CUBLAS_OP_T},
      {offsetof(Heuristic, workspaceBytes), offsetof(cublasLtMatmulHeuristicResult_t, workspaceSize)},
      {offsetof(Heuristic, status), offsetof(cublasLtMatmulHeuristicResult_t, state)},
  };
  for (size_t k = 0; k < pairs.size(); ++k) EXPECT_EQ(pairs[k].first, pairs[k].second) << "pair " << k;
}

}  // namespace
}  // namespace blas
}  // namespace vmx::cuda
