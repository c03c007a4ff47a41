#pragma once

#include <memory>

#include "compiler/cpu/isa/processor.h"
#include "compiler/precision.h"
#include "compiler/target/target.h"

namespace vmx::compiler {

struct CpuOptions {
  WeightFormat weights = WeightFormat::Exact;
  bool winograd = true;
  /// The kernels fold constants, so the time to compile them counts as much as the time to run them.
  bool runsOnce = false;
  /// Matmuls, convolutions and attention may round float32 operands to 16 bits.
  bool roundsOperands = false;
  /// The target sets these from its processors.
  bool multipliesBrainFloats = false;
  bool multipliesShorts = false;
  uint8_t codeSet = 0;
};

/// Whether a CPU that multiplies bfloat16 would do so in this graph: because it `isAsked`, or the model has them.
bool wantsBrainFloats(const Graph& graph, bool isAsked);

/// The processors share an instruction set, and with it the bytecode and the weights. Each gets an image of its own.
std::unique_ptr<Target> makeCpuTarget(CodeSet processors, const CpuOptions& options);

}  // namespace vmx::compiler
