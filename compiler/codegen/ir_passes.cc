// LLVM's PassBuilder would link every pass that it knows by name, which is a tenth of the compiler's library.

#include "compiler/codegen/ir_passes.h"

#include <llvm/Analysis/AliasAnalysis.h>
#include <llvm/Analysis/AssumptionCache.h>
#include <llvm/Analysis/BasicAliasAnalysis.h>
#include <llvm/Analysis/BlockFrequencyInfo.h>
#include <llvm/Analysis/BranchProbabilityInfo.h>
#include <llvm/Analysis/IVUsers.h>
#include <llvm/Analysis/MemorySSA.h>
#include <llvm/Analysis/OptimizationRemarkEmitter.h>
#include <llvm/Analysis/PostDominators.h>
#include <llvm/Analysis/ProfileSummaryInfo.h>
#include <llvm/Analysis/ScalarEvolution.h>
#include <llvm/Analysis/TargetLibraryInfo.h>
#include <llvm/Analysis/TargetTransformInfo.h>
#include <llvm/IR/Module.h>
#include <llvm/IR/PassInstrumentation.h>
#include <llvm/Target/TargetMachine.h>
#include <llvm/Transforms/InstCombine/InstCombine.h>
#include <llvm/Transforms/Scalar/EarlyCSE.h>
#include <llvm/Transforms/Scalar/InstSimplifyPass.h>
#include <llvm/Transforms/Scalar/LICM.h>
#include <llvm/Transforms/Scalar/LoopPassManager.h>
#include <llvm/Transforms/Scalar/LoopRotation.h>
#include <llvm/Transforms/Scalar/LoopStrengthReduce.h>
#include <llvm/Transforms/Scalar/SROA.h>
#include <llvm/Transforms/Scalar/ScalarizeMaskedMemIntrin.h>
#include <llvm/Transforms/Scalar/Scalarizer.h>
#include <llvm/Transforms/Scalar/SimplifyCFG.h>
#include <llvm/Transforms/Utils/Mem2Reg.h>

#include "compiler/codegen/code_state.h"

namespace vmx::compiler {
namespace {

template <typename... Analyses>
void provide(auto& manager) {
  (manager.registerPass([] { return Analyses(); }), ...);
}

/// All that the passes below ask for.
struct AnalysisManagers {
  llvm::LoopAnalysisManager loops;
  llvm::FunctionAnalysisManager functions;
  llvm::ModuleAnalysisManager modules;

  explicit AnalysisManagers(llvm::TargetMachine& machine) {
    provide<llvm::PassInstrumentationAnalysis, llvm::IVUsersAnalysis>(loops);
    provide<llvm::PassInstrumentationAnalysis, llvm::AssumptionAnalysis, llvm::BasicAA, llvm::BlockFrequencyAnalysis,
            llvm::BranchProbabilityAnalysis, llvm::DominatorTreeAnalysis, llvm::LoopAnalysis, llvm::MemorySSAAnalysis,
            llvm::OptimizationRemarkEmitterAnalysis, llvm::PostDominatorTreeAnalysis, llvm::ScalarEvolutionAnalysis,
            llvm::TargetLibraryAnalysis>(functions);
    provide<llvm::PassInstrumentationAnalysis, llvm::ProfileSummaryAnalysis>(modules);
    functions.registerPass([&] { return machine.getTargetIRAnalysis(); });
    functions.registerPass([] {
      llvm::AAManager aliases;
      aliases.registerFunctionAnalysis<llvm::BasicAA>();
      return aliases;
    });
    functions.registerPass([&] { return llvm::ModuleAnalysisManagerFunctionProxy(modules); });
    functions.registerPass([&] { return llvm::LoopAnalysisManagerFunctionProxy(loops); });
    loops.registerPass([&] { return llvm::FunctionAnalysisManagerLoopProxy(functions); });
  }
};

llvm::FunctionPassManager passesFor(Cleanup cleanup) {
  llvm::FunctionPassManager passes;
  auto add = [&](auto... each) { (passes.addPass(std::move(each)), ...); };
  if (cleanup == Cleanup::Least) {
    add(llvm::PromotePass(), llvm::InstSimplifyPass());
    return passes;
  }
  add(llvm::SROAPass(llvm::SROAOptions::ModifyCFG), llvm::EarlyCSEPass(), llvm::SimplifyCFGPass(),
      llvm::InstCombinePass());
  if (cleanup == Cleanup::ForScalars) {
    add(llvm::ScalarizeMaskedMemIntrinPass(), llvm::ScalarizerPass(), llvm::EarlyCSEPass(), llvm::InstCombinePass(),
        llvm::SimplifyCFGPass());
  }
  llvm::LoopPassManager loops;
  loops.addPass(llvm::LoopRotatePass());
  loops.addPass(llvm::LICMPass(llvm::LICMOptions()));
  add(llvm::createFunctionToLoopPassAdaptor(std::move(loops), /*UseMemorySSA=*/true), llvm::EarlyCSEPass(),
      llvm::InstCombinePass(), llvm::SimplifyCFGPass());
  return passes;
}

}  // namespace

void cleanUp(llvm::Module& module, llvm::TargetMachine& machine, Cleanup cleanup) {
  AnalysisManagers analyses(machine);
  llvm::FunctionPassManager passes = passesFor(cleanup);
  llvm::FunctionPassManager ofInnerLoops;
  if (cleanup == Cleanup::ForVectors)
    ofInnerLoops.addPass(llvm::createFunctionToLoopPassAdaptor(llvm::LoopStrengthReducePass()));
  for (llvm::Function& function : module) {
    if (function.isDeclaration()) continue;
    passes.run(function, analyses.functions);
    if (function.hasFnAttribute(kInnerLoopsAttribute)) ofInnerLoops.run(function, analyses.functions);
  }
}

}  // namespace vmx::compiler
