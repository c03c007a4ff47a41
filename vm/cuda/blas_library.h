#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <filesystem>

#include "vm/cuda/driver.h"

// The part of cuBLASLt that VMX uses. tests/cuda/declarations_test.cc holds it against cublasLt.h.

namespace vmx::cuda::blas {

using Handle = struct OpaqueHandle*;
using Operation = struct OpaqueOperation*;
using Layout = struct OpaqueLayout*;
using Preference = struct OpaquePreference*;

struct Algorithm {
  std::array<uint64_t, 8> data;
};

struct Heuristic {
  Algorithm algorithm;
  size_t workspaceBytes;
  int status;
  float waves;
  std::array<int, 4> reserved;
};

inline constexpr int kAllocationFailed = 3;
inline constexpr int kF32 = 0, kF16 = 2, kBf16 = 14;
inline constexpr int kComputeF32 = 68, kComputeTf32 = 77;
// Attributes of an operation, a layout and a preference.
inline constexpr int kTransposeA = 3, kEpilogue = 7, kBiasPointer = 8;
inline constexpr int kBatchCount = 5, kBatchStride = 6;
inline constexpr int kMaxWorkspace = 1, kReductionSchemes = 3;
inline constexpr int kAlignmentA = 5, kAlignmentB = 6, kAlignmentC = 7, kAlignmentD = 8;
// Their values.
inline constexpr uint32_t kPlain = 1, kBias = 4;
inline constexpr uint32_t kReduceInComputeType = 2;

// clang-format off
#define VMX_BLAS_FUNCTIONS(X) \
  X(create,            cublasLtCreate,                       Handle*) \
  X(destroy,           cublasLtDestroy,                      Handle) \
  X(createOperation,   cublasLtMatmulDescCreate,             Operation*, int, int) \
  X(setOperation,      cublasLtMatmulDescSetAttribute,       Operation, int, const void*, size_t) \
  X(destroyOperation,  cublasLtMatmulDescDestroy,            Operation) \
  X(createLayout,      cublasLtMatrixLayoutCreate,           Layout*, int, uint64_t, uint64_t, int64_t) \
  X(setLayout,         cublasLtMatrixLayoutSetAttribute,     Layout, int, const void*, size_t) \
  X(destroyLayout,     cublasLtMatrixLayoutDestroy,          Layout) \
  X(createPreference,  cublasLtMatmulPreferenceCreate,       Preference*) \
  X(setPreference,     cublasLtMatmulPreferenceSetAttribute, Preference, int, const void*, size_t) \
  X(destroyPreference, cublasLtMatmulPreferenceDestroy,      Preference) \
  X(findAlgorithms,    cublasLtMatmulAlgoGetHeuristic,       Handle, Operation, Layout, Layout, Layout, Layout, Preference, int, Heuristic*, int*) \
  X(multiply,          cublasLtMatmul,                       Handle, Operation, const void*, const void*, Layout, const void*, Layout, const void*, const void*, Layout, void*, Layout, const Algorithm*, void*, size_t, StreamHandle)
// clang-format on

[[noreturn]] void fail(const char* symbol, int status);

template <typename... Parameters>
struct Function {
  void operator()(Parameters... arguments) const {
    if (const int status = call(arguments...)) fail(symbol, status);
  }

  const char* symbol = nullptr;
  int (*call)(Parameters...) = nullptr;
};

struct Library {
#define VMX_MEMBER(member, symbol, ...) Function<__VA_ARGS__> member = {#symbol};
  VMX_BLAS_FUNCTIONS(VMX_MEMBER)
#undef VMX_MEMBER
};

/// Names a folder `nvidia` in which pip has put NVIDIA's packages.
void addPackageFolder(const std::filesystem::path& folder);

/// Null if it cannot be opened. The variable VMX_CUBLASLT names the file; if it is empty, none is used.
const Library* library();

}  // namespace vmx::cuda::blas
