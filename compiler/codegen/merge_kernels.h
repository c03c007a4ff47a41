#pragma once

namespace llvm {
class Module;
}

namespace vmx::compiler {

/// Gives one body to the functions that differ only in what Code::allowMerging lets vary. It runs before any other
/// pass.
void mergeKernels(llvm::Module& module);

}  // namespace vmx::compiler
