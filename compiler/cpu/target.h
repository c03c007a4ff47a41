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
};

/// The processors share an instruction set, and with it the bytecode and the weights. Each gets an image of its own.
std::unique_ptr<Target> makeCpuTarget(std::vector<Processor> processors, const CpuOptions& options);

}  // namespace vmx::compiler
