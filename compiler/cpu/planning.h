#pragma once

#include "compiler/cpu/isa/microkernel.h"
#include "compiler/kernel/stage.h"

namespace vmx::compiler {

/// What a schedule's plan may use besides its spec.
struct StageContext : PlanContext {
  const Isa& isa;
  // See CpuOptions.
  bool winograd = true;
  bool runsOnce = false;

  // Of the CPU that runs the plan.
  Dim threads() const { return scope.machineSize(MachineSize::Threads); }
  Dim lanes() const { return scope.machineSize(MachineSize::Lanes); }
  Dim cacheBytes() const { return scope.machineSize(MachineSize::CacheBytes); }
  Dim streams() const { return scope.machineSize(MachineSize::Streams); }
  /// For Stage::name: what tells a kernel from the one for float32.
  std::string nameFor(const OperandTypes& types) const {
    return types == OperandTypes() ? "" : std::string(isa.baselineFor(types).name);
  }
  /// For Stage::sizes: what withMicrokernel asks the VM, or 0 if it does not.
  Dim sizeForMicrokernel(const OperandTypes& types) const {
    return isInteger(types.sum) && isa.baselineFor(types).depthGroup > 1 ? scope.machineSize(MachineSize::DotWidth) : 0;
  }
};

/// One axis of a launch that may be cut into any number of blocks without changing a result.
struct CuttableAxis {
  Dim fewestBlocks;
  Dim mostBlocks;
  /// The work items for each block.
  Dim itemsInBlock;
};

/// The number of blocks that keeps the threads evenly busy. Finer blocks reuse less, so they must pay.
Dim blocksFor(const CuttableAxis& axis, Dim threads);

/// The work items for `units` of work, where each item first repeats some work of another.
Dim longItemsFor(Dim units, Dim threads);

}  // namespace vmx::compiler
