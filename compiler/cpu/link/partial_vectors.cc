#include "compiler/cpu/link/partial_vectors.h"

#include <llvm/IR/IRBuilder.h>
#include <llvm/IR/InstIterator.h>
#include <llvm/IR/IntrinsicInst.h>
#include <llvm/IR/MDBuilder.h>
#include <llvm/IR/Module.h>
#include <llvm/Transforms/Utils/BasicBlockUtils.h>

#include <vector>

namespace vmx::compiler {
namespace {

constexpr uint64_t kSmallestPageBytes = 4096;

void widenLoad(llvm::IntrinsicInst& load) {
  llvm::Value* pointer = load.getArgOperand(0);
  llvm::Value* mask = load.getArgOperand(2);
  const uint64_t bytes = load.getModule()->getDataLayout().getTypeStoreSize(load.getType());
  llvm::IRBuilder<> builder(&load);
  llvm::Value* offset =
      builder.CreateAnd(builder.CreatePtrToInt(pointer, builder.getInt64Ty()), kSmallestPageBytes - 1);
  llvm::Value* isInOnePage = builder.CreateICmpULE(offset, builder.getInt64(kSmallestPageBytes - bytes));
  llvm::Value* isSafe = builder.CreateAnd(isInOnePage, builder.CreateOrReduce(mask));

  llvm::Instruction* endOfWhole = nullptr;
  llvm::Instruction* endOfLanes = nullptr;
  llvm::SplitBlockAndInsertIfThenElse(isSafe, &load, &endOfWhole, &endOfLanes,
                                      llvm::MDBuilder(load.getContext()).createLikelyBranchWeights());
  builder.SetInsertPoint(&load);
  llvm::PHINode* either = builder.CreatePHI(load.getType(), 2);
  load.replaceAllUsesWith(either);
  load.moveBefore(endOfLanes);
  either->addIncoming(&load, endOfLanes->getParent());

  // It is volatile, so that LLVM concludes nothing from its reaching past an object.
  builder.SetInsertPoint(endOfWhole);
  llvm::Value* whole = builder.CreateAlignedLoad(load.getType(), pointer, llvm::Align(1), true);
  either->addIncoming(builder.CreateSelect(mask, whole, load.getArgOperand(3)), endOfWhole->getParent());
}

}  // namespace

void widenMaskedLoads(llvm::Module& module) {
  std::vector<llvm::IntrinsicInst*> loads;
  for (llvm::Function& function : module) {
    for (llvm::Instruction& instruction : llvm::instructions(function)) {
      auto* call = llvm::dyn_cast<llvm::IntrinsicInst>(&instruction);
      if (call != nullptr && call->getIntrinsicID() == llvm::Intrinsic::masked_load) loads.push_back(call);
    }
  }
  for (llvm::IntrinsicInst* load : loads) widenLoad(*load);
}

}  // namespace vmx::compiler
