#include "compiler/cpu/link/machine_code.h"

#include <llvm/IR/Module.h>
#include <llvm/MC/TargetRegistry.h>
#include <llvm/Support/TargetSelect.h>
#include <llvm/Target/TargetMachine.h>

#include <array>
#include <mutex>

#include "compiler/codegen/llvm_passes.h"
#include "compiler/codegen/merge_kernels.h"
#include "compiler/cpu/isa/microkernel.h"
#include "compiler/cpu/link/partial_vectors.h"
#include "format/error.h"

namespace vmx::compiler {
namespace {

/// These take a third of the back end's time, and gain nothing on code whose loops and vectors are already chosen.
/// Strength reduction gains a few percent in microkernels, which get it beforehand.
constexpr auto kSkippedPasses = std::to_array<std::string_view>({
    "canon-freeze",
    "loop-reduce",
    "mergeicmps",
    "expand-memcmp",
    "consthoist",
    "partially-inline-libcalls",
    "x86-partial-reduction",
    "x86-domain-reassignment",
    "early-tailduplication",
    "early-ifcvt",
    "x86-cmov-conversion",
    "x86-avoid-SFB",
    "postra-machine-sink",
    "shrink-wrap",
    "tailduplication",
    "x86-execution-domain-fix",
    "livedebugvalues",
});

std::unique_ptr<llvm::TargetMachine> machineFor(const Processor& processor) {
  static std::once_flag once;
  std::call_once(once, [] {
    LLVMInitializeX86TargetInfo();
    LLVMInitializeX86Target();
    LLVMInitializeX86TargetMC();
    LLVMInitializeX86AsmPrinter();
    LLVMInitializeAArch64TargetInfo();
    LLVMInitializeAArch64Target();
    LLVMInitializeAArch64TargetMC();
    LLVMInitializeAArch64AsmPrinter();
  });
  std::string error;
  const Isa& isa = *processor.isa;
  const llvm::Target* target = llvm::TargetRegistry::lookupTarget(isa.triple, error);
  if (target == nullptr) throw InternalError("{}", error);
  return std::unique_ptr<llvm::TargetMachine>(
      target->createTargetMachine(isa.triple, isa.cpu.empty() ? std::string_view(processor.name) : isa.cpu, "",
                                  llvm::TargetOptions(), llvm::Reloc::PIC_, llvm::CodeModel::Small));
}

}  // namespace

std::vector<char> compileToObject(Code& code, const Processor& processor, bool optimizes,
                                  const std::filesystem::path& dump) {
  const Code::Finished finished = code.finish();
  llvm::Module& module = *finished.module;
  const std::unique_ptr<llvm::TargetMachine> machine = machineFor(processor);
  module.setTargetTriple(processor.isa->triple);
  module.setDataLayout(machine->createDataLayout());
  mergeKernels(module);
  if (optimizes && !processor.isa->hasMaskedLoads) widenMaskedLoads(module);
  for (llvm::Function& function : module) {
    if (function.isDeclaration()) continue;
    function.addFnAttr("no-builtins");
    if (!processor.isa->tuning.empty()) function.addFnAttr("tune-cpu", processor.isa->tuning);
    function.addFnAttr("prefer-vector-width", "512");
    function.addFnAttr("min-legal-vector-width", "512");
  }

  if (!optimizes) {
    machine->setOptLevel(llvm::CodeGenOptLevel::None);
    return compileModule(module, *machine, {Cleanup::Least}, dump);
  }
  std::vector skipped(kSkippedPasses.begin(), kSkippedPasses.end());
  if (processor.isa->keepsInstructionOrder) skipped.emplace_back("machine-scheduler");
  return compileModule(module, *machine, {Cleanup::ForVectors, Emitted::Object, skipped}, dump);
}

}  // namespace vmx::compiler
