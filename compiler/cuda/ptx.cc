// Kernels are written one after another, since they share the scope, into modules that are then compiled in parallel.

#include "compiler/cuda/ptx.h"

#include <llvm/MC/TargetRegistry.h>
#include <llvm/Support/TargetSelect.h>
#include <llvm/Target/TargetMachine.h>

#include <mutex>

#include "compiler/codegen/code_state.h"
#include "compiler/codegen/compile_jobs.h"
#include "compiler/codegen/llvm_passes.h"
#include "compiler/cuda/evaluator.h"
#include "format/cuda_abi.h"

namespace vmx::compiler::cuda {
namespace {

constexpr const char* kTriple = "nvptx64-nvidia-cuda";

std::unique_ptr<llvm::TargetMachine> newMachine() {
  static std::once_flag once;
  std::call_once(once, [] {
    LLVMInitializeNVPTXTargetInfo();
    LLVMInitializeNVPTXTarget();
    LLVMInitializeNVPTXTargetMC();
    LLVMInitializeNVPTXAsmPrinter();
  });
  std::string error;
  const llvm::Target* nvptx = llvm::TargetRegistry::lookupTarget(kTriple, error);
  if (nvptx == nullptr) throw InternalError("{}", error);
  return std::unique_ptr<llvm::TargetMachine>(
      nvptx->createTargetMachine(kTriple, "sm_80", "+ptx78", llvm::TargetOptions(), std::nullopt));
}

void annotate(llvm::Function& function, const char* name, int value) {
  llvm::LLVMContext& context = function.getContext();
  llvm::Constant* number = llvm::ConstantInt::get(llvm::Type::getInt32Ty(context), value);
  function.getParent()
      ->getOrInsertNamedMetadata("nvvm.annotations")
      ->addOperand(
          llvm::MDNode::get(context, {llvm::ValueAsMetadata::get(&function), llvm::MDString::get(context, name),
                                      llvm::ConstantAsMetadata::get(number)}));
}

/// Nothing that a kernel reads changes while it runs, but for its result and its scratch. Saying so sends loads through
/// the read-only cache, and lets them be reused across stores.
void markInvariantLoads(llvm::Function& function, size_t bufferCount) {
  std::vector<llvm::Value*> pointers;
  for (size_t k = 1; k < bufferCount; ++k) pointers.push_back(function.getArg(k));
  while (!pointers.empty()) {
    llvm::Value* pointer = pointers.back();
    pointers.pop_back();
    for (llvm::User* user : pointer->users()) {
      if (llvm::isa<llvm::GetElementPtrInst>(user)) pointers.push_back(user);
      if (auto* load = llvm::dyn_cast<llvm::LoadInst>(user)) {
        load->setMetadata(llvm::LLVMContext::MD_invariant_load, llvm::MDNode::get(function.getContext(), {}));
      }
    }
  }
}

void emitKernel(Code& code, const Kernel& kernel) {
  const auto& schedule = std::get<CudaCode>(kernel.stage.code);
  std::vector<Kind> kinds(kernel.bufferCount, Kind::Pointer);
  kinds.insert(kinds.end(), kernel.integers.size(), Kind::I64);
  kinds.insert(kinds.end(), {Kind::Pointer, Kind::Pointer, Kind::I64});
  if (kinds.size() > kMaxCudaParameters) {
    throw UserError(ErrorKind::Unsupported, "a kernel needs {} arguments, and CUDA allows {}", kinds.size(),
                    kMaxCudaParameters);
  }
  llvm::Function& function = *code.define(kernel.name, kinds, true, [&](std::span<const Val> parameters) {
    Evaluator e(code, kernel, parameters);
    schedule.emit(e);
  });
  function.setConvergent();
  markInvariantLoads(function, kernel.bufferCount);
  annotate(function, "kernel", 1);
  annotate(function, "maxntidx", schedule.threads);
  if (schedule.residentBlocks != 0) annotate(function, "minctasm", schedule.residentBlocks);
}

std::vector<char> compileToPtx(Code& code, const std::filesystem::path& dump) {
  const Code::Finished finished = code.finish();
  const std::unique_ptr<llvm::TargetMachine> machine = newMachine();
  finished.module->setTargetTriple(kTriple);
  finished.module->setDataLayout(machine->createDataLayout());
  return compileModule(*finished.module, *machine, {Cleanup::ForScalars, Emitted::Assembly}, dump);
}

}  // namespace

std::vector<std::string> buildPtx(const std::vector<Kernel>& kernels, const std::filesystem::path& dumpFolder) {
  CompileJobs jobs;
  for (size_t first = 0; first < kernels.size(); first += kKernelsPerModule) {
    auto code = std::make_shared<Code>(Backend::Cuda);
    for (size_t i = first; i < std::min(first + kKernelsPerModule, kernels.size()); ++i) emitKernel(*code, kernels[i]);
    const auto dump =
        dumpFolder.empty() ? dumpFolder : dumpFolder / fmt::format("cuda-{}.ll", first / kKernelsPerModule);
    jobs.start([code, dump] { return compileToPtx(*code, dump); });
  }
  std::vector<std::string> modules;
  for (const std::vector<char>& text : jobs.finish()) modules.emplace_back(text.begin(), text.end());
  return modules;
}

}  // namespace vmx::compiler::cuda
