#pragma once

#include <llvm/IR/IRBuilder.h>
#include <llvm/IR/Module.h>

#include "compiler/codegen/code.h"

namespace vmx::compiler {

inline constexpr const char* kInnerLoopsAttribute = "vmx-inner-loops";
inline constexpr const char* kMergingAttribute = "vmx-merging";
inline constexpr const char* kConstantsMayVary = "constants";

/// The LLVM side of Code, for the files that implement it.
struct Code::State {
  std::unique_ptr<llvm::LLVMContext> context = std::make_unique<llvm::LLVMContext>();
  std::unique_ptr<llvm::Module> module = std::make_unique<llvm::Module>("kernels", *context);
  llvm::IRBuilder<> builder{*context};

  llvm::Type* typeOf(Kind kind, int lanes = 1);
  /// It returns an int32, unless `isVoid`.
  llvm::Function* newFunction(const std::string& name, std::span<const Kind> parameters, bool isVoid);
  llvm::BasicBlock* newBlock() const {
    return llvm::BasicBlock::Create(*context, "", builder.GetInsertBlock()->getParent());
  }
};

}  // namespace vmx::compiler
