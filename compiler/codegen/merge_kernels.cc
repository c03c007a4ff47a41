// The layers of a network mostly differ in sizes alone, and so do their kernels. A kernel's entry block works out all
// that follows from its arguments. If the other blocks of several kernels are equal but for those values and for
// constants, they become one function, and each kernel passes it the values that differ.

#include "compiler/codegen/merge_kernels.h"

#include <llvm/ADT/MapVector.h>

#include <map>

#include "compiler/codegen/code_state.h"

namespace vmx::compiler {
namespace {

/// A function's blocks after the entry, with a hole for each operand that may differ from another function's.
class Outline {
 public:
  explicit Outline(llvm::Function& function)
      : function_(function),
        constantsMayVary_(function.getFnAttribute(kMergingAttribute).getValueAsString() == kConstantsMayVary) {
    add(function.getAttributes().getRawPointer());
    for (llvm::BasicBlock& block : llvm::drop_begin(function)) {
      addLocal(&block);
      for (llvm::Instruction& instruction : block) addInstruction(instruction);
    }
  }

  llvm::Function& function() const { return function_; }

  /// Equal for functions that differ only in their holes.
  std::vector<uintptr_t> key;
  std::vector<llvm::Use*> holes;

 private:
  void add(const void* identity) { key.push_back(reinterpret_cast<uintptr_t>(identity)); }
  void addLocal(const llvm::Value* value) { key.push_back(locals_.try_emplace(value, locals_.size()).first->second); }

  void addInstruction(llvm::Instruction& instruction) {
    addLocal(&instruction);
    key.insert(key.end(),
               {instruction.getOpcode(), instruction.getRawSubclassOptionalData(), instruction.getNumOperands()});
    add(instruction.getType());
    if (const auto* comparison = llvm::dyn_cast<llvm::CmpInst>(&instruction)) key.push_back(comparison->getPredicate());
    if (const auto* step = llvm::dyn_cast<llvm::GetElementPtrInst>(&instruction)) add(step->getSourceElementType());
    if (const auto* shuffle = llvm::dyn_cast<llvm::ShuffleVectorInst>(&instruction)) {
      add(shuffle->getShuffleMaskForBitcode());
    }
    for (llvm::Use& operand : instruction.operands()) addOperand(operand);
  }

  void addOperand(llvm::Use& operand) {
    const llvm::Value* value = operand.get();
    if (isHole(operand)) {
      holes.push_back(&operand);
      return add(value->getType());
    }
    if (llvm::isa<llvm::Constant>(value)) return add(value);
    addLocal(value);
    if (const auto* memory = llvm::dyn_cast<llvm::AllocaInst>(value)) add(memory->getAllocatedType());
  }

  bool isHole(const llvm::Use& operand) const {
    const llvm::Value* value = operand.get();
    if (const auto* made = llvm::dyn_cast<llvm::Instruction>(value)) {
      return made->getParent() == &function_.getEntryBlock() && !llvm::isa<llvm::AllocaInst>(made);
    }
    if (const auto* callee = llvm::dyn_cast<llvm::Function>(value)) return constantsMayVary_ && !callee->isIntrinsic();
    return llvm::isa<llvm::Argument>(value) ||
           (constantsMayVary_ && llvm::isa<llvm::Constant>(value) && value->getType()->isIntOrIntVectorTy(64));
  }

  llvm::Function& function_;
  bool constantsMayVary_;
  llvm::DenseMap<const llvm::Value*, uintptr_t> locals_;
};

/// What fills one hole in each of the functions.
using Fillings = std::vector<llvm::Value*>;

/// Moves the first function's blocks and variables into a function of their own.
llvm::Function* takeBody(const Outline& first, const std::vector<Fillings>& parameters) {
  llvm::Function& from = first.function();
  std::vector<llvm::Type*> types;
  for (const Fillings& fillings : parameters) types.push_back(fillings[0]->getType());
  llvm::Function* body =
      llvm::Function::Create(llvm::FunctionType::get(from.getReturnType(), types, false),
                             llvm::Function::InternalLinkage, from.getName() + "_body", from.getParent());
  body->setAttributes(from.getAttributes());
  llvm::BasicBlock* entry = llvm::BasicBlock::Create(from.getContext(), "", body);
  for (llvm::Instruction& instruction : llvm::make_early_inc_range(from.getEntryBlock())) {
    if (llvm::isa<llvm::AllocaInst>(instruction) || instruction.isTerminator())
      instruction.moveBefore(*entry, entry->end());
  }
  body->splice(body->end(), &from, std::next(from.begin()), from.end());
  return body;
}

void dropBody(llvm::Function& function) {
  function.getEntryBlock().getTerminator()->eraseFromParent();
  for (llvm::BasicBlock& block : llvm::drop_begin(function)) block.dropAllReferences();
  function.erase(std::next(function.begin()), function.end());
}

void merge(const std::vector<Outline>& outlines) {
  std::vector<Fillings> parameters;
  std::map<Fillings, size_t> numbers;
  std::vector<std::pair<llvm::Use*, size_t>> replacements;
  for (size_t hole = 0; hole < outlines[0].holes.size(); ++hole) {
    Fillings fillings;
    for (const Outline& outline : outlines) fillings.push_back(outline.holes[hole]->get());
    if (llvm::all_equal(fillings)) continue;
    const auto [entry, isNew] = numbers.try_emplace(fillings, parameters.size());
    if (isNew) parameters.push_back(fillings);
    replacements.emplace_back(outlines[0].holes[hole], entry->second);
  }

  llvm::Function* body = takeBody(outlines[0], parameters);
  for (const auto& [hole, number] : replacements) hole->set(body->getArg(number));
  for (size_t k = 0; k < outlines.size(); ++k) {
    llvm::Function& function = outlines[k].function();
    if (k > 0) dropBody(function);
    std::vector<llvm::Value*> arguments;
    for (const Fillings& fillings : parameters) {
      // An image has no table of addresses.
      if (auto* callee = llvm::dyn_cast<llvm::Function>(fillings[k])) callee->setDSOLocal(true);
      arguments.push_back(fillings[k]);
    }
    llvm::IRBuilder<> builder(&function.getEntryBlock());
    builder.CreateRet(builder.CreateCall(body, arguments));
  }
}

}  // namespace

void mergeKernels(llvm::Module& module) {
  std::map<std::vector<uintptr_t>, size_t> numbers;
  std::vector<std::vector<Outline>> groups;  // in the module's order, since the keys hold addresses
  for (llvm::Function& function : module) {
    if (!function.hasFnAttribute(kMergingAttribute)) continue;
    Outline outline(function);
    const auto [entry, isNew] = numbers.try_emplace(std::move(outline.key), groups.size());
    if (isNew) groups.emplace_back();
    groups[entry->second].push_back(std::move(outline));
  }
  for (const std::vector<Outline>& group : groups) {
    if (group.size() > 1) merge(group);
  }
}

}  // namespace vmx::compiler
