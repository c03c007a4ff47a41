#pragma once

#include <functional>
#include <string>
#include <variant>
#include <vector>

#include "compiler/kernel/spec.h"
#include "compiler/shape/scope.h"

// A target turns a spec into stages, which run in order on the spec's buffers. A stage with no work is skipped, so
// stages are both the steps of one computation and its variants for different sizes.
namespace vmx::compiler {

class Evaluator;
namespace cuda {
class Evaluator;
}

/// What the bytecode works out before a launch.
struct LaunchPlan {
  /// On CUDA, blocks.
  Dim items;
  /// On the CPU, for each thread. On CUDA, for the whole grid; the stages of a spec all see the same memory, which is
  /// as large as the most that one with work asks for.
  Dim scratchBytes;
  /// Estimates, for the profile and by which the VM decides whether to wake its threads.
  Dim flops;
  Dim bytes;
  /// Memory that all threads and all stages of the spec see. If it is not the constant 0, the stage has it as one more
  /// buffer.
  Dim commonBytes;
};

// `emit` runs long after planning, so it must hold copies of what it uses.

struct CpuCode {
  std::function<void(Evaluator&)> emit;
  /// If false, optimising it would take longer than running it.
  bool isOptimized = true;
};

struct CudaCode {
  int threads = 0;
  int64_t sharedBytes = 0;
  /// How many blocks must fit on a multiprocessor, which limits the registers of a thread; 0 leaves it open.
  int residentBlocks = 0;
  std::function<void(cuda::Evaluator&)> emit;
};

/// Offers a matmul to CUDA's library, unless the plan has no items. It comes before the stages that are kernels.
struct GemmCall {
  struct Operand {
    int buffer = 0;
    Dim byteOffset;
  };
  /// a, b, c and perhaps a bias and an addend.
  std::vector<Operand> operands;
  /// The fields of a GemmShape.
  std::vector<Dim> shape;
  /// A new symbol, for the plans of later stages: 1 if the library took the matmul, else 0.
  Dim done;
};

struct Stage {
  /// Tells it from the spec's other stages, and is part of its kernel's name. May be empty for one of them.
  std::string name;
  LaunchPlan plan;
  std::variant<CpuCode, CudaCode, GemmCall> code;
  /// Expressions of symbols that the bytecode computes and passes, so that the kernel need not.
  std::vector<Dim> sizes;
};

/// What planning may use besides the spec.
struct PlanContext {
  ShapeScope& scope;
  ExprPool& pool;
  /// Of the whole function.
  size_t weightBytes = 0;
  /// The number of the common memory among the buffers.
  int commonBuffer = 0;
};

/// One stage of a spec. Its arguments are its buffers and then its integers: the spec's symbols and the stage's sizes.
struct Kernel {
  std::string name;
  KernelSpec spec;
  Stage stage;
  ShapeScope* scope = nullptr;
  size_t bufferCount = 0;
  std::vector<Dim> integers;
};

std::vector<Dim> integersOf(const KernelSpec& spec, const Stage& stage);

/// The estimates for evaluating `expr` at every point of `loops`.
LaunchPlan costOf(Expr expr, const Shape& loops);
LaunchPlan costOf(const AttentionSpec& attention);
LaunchPlan costOf(const ScatterSpec& scatter);
LaunchPlan costOf(const ForestSpec& forest);

}  // namespace vmx::compiler
