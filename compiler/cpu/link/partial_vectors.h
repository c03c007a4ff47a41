#pragma once

namespace llvm {
class Module;
}  // namespace llvm

namespace vmx::compiler {

/// For an instruction set without masked loads, which LLVM would take lane by lane. Each becomes a load of the whole
/// vector, unless that would touch a page which the wanted lanes may not lie in.
void widenMaskedLoads(llvm::Module& module);

}  // namespace vmx::compiler
