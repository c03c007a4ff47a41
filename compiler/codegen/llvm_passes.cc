#include "compiler/codegen/llvm_passes.h"

#include <llvm/IR/LegacyPassManager.h>
#include <llvm/IR/Module.h>
#include <llvm/IR/Verifier.h>
#include <llvm/Passes/PassBuilder.h>
#include <llvm/Target/TargetMachine.h>

#include "format/error.h"
#include "format/file.h"

namespace vmx::compiler {
namespace {

void optimize(llvm::Module& module, llvm::TargetMachine& machine, const char* pipeline) {
  llvm::LoopAnalysisManager loops;
  llvm::FunctionAnalysisManager functions;
  llvm::CGSCCAnalysisManager callGraph;
  llvm::ModuleAnalysisManager modules;
  llvm::PassBuilder builder(&machine);
  builder.registerModuleAnalyses(modules);
  builder.registerCGSCCAnalyses(callGraph);
  builder.registerFunctionAnalyses(functions);
  builder.registerLoopAnalyses(loops);
  builder.crossRegisterProxies(loops, functions, callGraph, modules);
  llvm::ModulePassManager passes;
  if (llvm::Error error = builder.parsePassPipeline(passes, pipeline)) {
    throw InternalError("{}", llvm::toString(std::move(error)));
  }
  passes.run(module, modules);
}

}  // namespace

std::vector<char> compileModule(llvm::Module& module, llvm::TargetMachine& machine, const char* pipeline, Emitted form,
                                const std::filesystem::path& dump) {
  std::string text;
  llvm::raw_string_ostream textStream(text);
  if (llvm::verifyModule(module, &textStream)) throw InternalError("a kernel is not valid LLVM IR: {}", text);
  optimize(module, machine, pipeline);
  if (!dump.empty()) {
    module.print(textStream, nullptr);
    writeFile(dump, std::array{std::as_bytes(std::span(text))});
  }

  llvm::SmallVector<char, 0> bytes;
  llvm::raw_svector_ostream stream(bytes);
  {
    llvm::legacy::PassManager passes;  // flushes its assembly text only when it goes
    const auto type = form == Emitted::Object ? llvm::CodeGenFileType::ObjectFile : llvm::CodeGenFileType::AssemblyFile;
    VMX_ASSERT(!machine.addPassesToEmitFile(passes, stream, nullptr, type));
    passes.run(module);
  }
  return {bytes.begin(), bytes.end()};
}

}  // namespace vmx::compiler
