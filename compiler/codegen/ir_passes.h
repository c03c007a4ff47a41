#pragma once

#include <cstdint>

namespace llvm {
class Module;
class TargetMachine;
}  // namespace llvm

namespace vmx::compiler {

/// The schedules have chosen the vectors and the unrolling, so only cleaning up is left.
enum class Cleanup : uint8_t {
  /// For code that runs once.
  Least,
  /// The functions that Code::markInnerLoops has marked also get strength reduction.
  ForVectors,
  /// Vectors become scalars.
  ForScalars,
};

void cleanUp(llvm::Module& module, llvm::TargetMachine& machine, Cleanup cleanup);

}  // namespace vmx::compiler
