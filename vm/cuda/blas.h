#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <type_traits>

#include "format/cuda_abi.h"
#include "vm/cuda/blas_library.h"

namespace vmx::cuda {

/// The operands of `gemm`. The last two may be null.
struct Gemm {
  GemmShape shape;
  const void* a;
  const void* b;
  void* c;
  const void* bias = nullptr;
  const void* addend = nullptr;
};

// For the profile.
int64_t flopsOf(const GemmShape& shape);
int64_t trafficOf(const GemmShape& shape);

/// One context's use of cuBLASLt, with the algorithms that it has chosen for a bounded number of shapes.
class Blas {
  struct Destroy {
    void operator()(blas::Handle handle) const;
    void operator()(blas::Operation operation) const;
    void operator()(blas::Layout layout) const;
    void operator()(blas::Preference preference) const;
  };
  template <typename Handle>
  using Owned = std::unique_ptr<std::remove_pointer_t<Handle>, Destroy>;

 public:
  struct Plan {
    Owned<blas::Operation> operation;
    Owned<blas::Layout> left, right, result;
    blas::Heuristic choice = {};
  };

  /// Null if there is no library, or it has no kernel for the matmul. It is valid until the next call.
  const Plan* plan(const Gemm& gemm);
  /// The workspace has the bytes that the plan's choice asks for.
  void run(const Plan& plan, const Gemm& gemm, std::byte* workspace, StreamHandle stream);

 private:
  using Key = std::array<int64_t, kGemmIntegers + 5>;

  bool start();
  static Owned<blas::Layout> makeLayout(int64_t dtype, int64_t rows, int64_t columns, int64_t pitch, int64_t batch,
                                        int64_t stride);
  std::unique_ptr<Plan> makePlan(const Gemm& gemm) const;
  bool chooseAlgorithm(const Gemm& gemm, Plan& plan) const;

  bool hasStarted_ = false;
  Owned<blas::Handle> handle_;
  std::map<Key, std::unique_ptr<Plan>> plans_;
};

}  // namespace vmx::cuda
