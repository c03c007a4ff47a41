// Functions and control flow.

#include <llvm/IR/MDBuilder.h>

#include "compiler/codegen/code_state.h"
#include "format/error.h"

namespace vmx::compiler {

llvm::Type* Code::State::typeOf(Kind kind, int lanes) {
  llvm::Type* element = nullptr;
  switch (kind) {
    case Kind::Bool: element = builder.getInt1Ty(); break;
    case Kind::F32: element = builder.getFloatTy(); break;
    case Kind::F64: element = builder.getDoubleTy(); break;
    case Kind::Pointer: element = builder.getPtrTy(); break;
    default: element = builder.getIntNTy(bytesOf(kind) * 8);
  }
  return lanes == 1 ? element : llvm::FixedVectorType::get(element, lanes);
}

Variable::Variable(Val initial) : kind_(initial.kind()), lanes_(initial.lanes()) {
  Code& code = initial.code();
  code.atEntry([&] { slot_ = Val(code, code.state().builder.CreateAlloca(initial.raw()->getType())); });
  set(initial);
}

Val Variable::get() const {
  Code::State& state = slot_.code().state();
  return {slot_.code(), state.builder.CreateLoad(state.typeOf(kind_, lanes_), slot_.raw())};
}

void Variable::set(Val value) const {
  value = splat(value.as(slot_.code(), kind_), lanes_);
  slot_.code().state().builder.CreateStore(value.raw(), slot_.raw());
}

Code::Code(Backend backend) : backend_(backend), state_(std::make_unique<State>()) {}
Code::~Code() = default;

llvm::Function* Code::State::newFunction(const std::string& name, std::span<const Kind> parameters, bool isVoid) {
  std::vector<llvm::Type*> types;
  for (const Kind kind : parameters) types.push_back(typeOf(kind));
  llvm::Function* function =
      llvm::Function::Create(llvm::FunctionType::get(isVoid ? builder.getVoidTy() : builder.getInt32Ty(), types, false),
                             llvm::Function::ExternalLinkage, name, *module);
  function->setDoesNotThrow();
  return function;
}

llvm::Function* Code::declare(const std::string& name, std::span<const Kind> parameters) {
  llvm::Function* function = state_->newFunction(name, parameters, false);
  function->setVisibility(llvm::Function::HiddenVisibility);
  return function;
}

void Code::exportOnlyInternalFunctions() {
  std::vector<llvm::Function*> exported;
  for (llvm::Function& function : *state_->module) {
    if (function.isDeclaration()) continue;
    if (!function.hasInternalLinkage()) exported.push_back(&function);
    function.setLinkage(llvm::Function::ExternalLinkage);
    function.setVisibility(llvm::Function::HiddenVisibility);
    function.setSection((".text." + function.getName()).str());
  }
  for (llvm::Function* function : exported) function->eraseFromParent();
}

llvm::Function* Code::define(const std::string& name, std::span<const Kind> parameters, bool exported,
                             const std::function<void(std::span<const Val>)>& body) {
  llvm::IRBuilder<>& builder = state_->builder;
  const llvm::IRBuilderBase::InsertPointGuard guard(builder);
  const bool isVoid = exported && backend_ == Backend::Cuda;
  llvm::Function* function = state_->newFunction(name, parameters, isVoid);
  if (!exported) function->setLinkage(llvm::Function::InternalLinkage);

  builder.SetInsertPoint(llvm::BasicBlock::Create(*state_->context, "", function));
  llvm::BasicBlock* start = state_->newBlock();
  builder.CreateBr(start);
  builder.SetInsertPoint(start);
  std::vector<Val> arguments;
  for (llvm::Argument& argument : function->args()) arguments.emplace_back(*this, &argument);
  body(arguments);
  builder.CreateRet(isVoid ? nullptr : builder.getInt32(0));
  return function;
}

void Code::markInnerLoops() { state_->builder.GetInsertBlock()->getParent()->addFnAttr(kInnerLoopsAttribute); }

void Code::allowMerging(bool constantsMayVary) {
  state_->builder.GetInsertBlock()->getParent()->addFnAttr(kMergingAttribute,
                                                           constantsMayVary ? kConstantsMayVary : "");
}

llvm::Function* Code::find(const std::string& name) const { return state_->module->getFunction(name); }

void Code::call(llvm::Function* function, std::span<const Val> arguments) {
  std::vector<llvm::Value*> values;
  for (const Val argument : arguments) {
    values.push_back(argument.isLiteral() ? argument.as(*this, Kind::I64).raw() : argument.raw());
  }
  state_->builder.CreateCall(function, values);
}

void Code::leaveIf(Val condition, int32_t result, const Body& before) {
  llvm::IRBuilder<>& builder = state_->builder;
  llvm::BasicBlock* leave = state_->newBlock();
  llvm::BasicBlock* stay = state_->newBlock();
  builder.CreateCondBr(condition.raw(), leave, stay, llvm::MDBuilder(*state_->context).createUnlikelyBranchWeights());
  builder.SetInsertPoint(leave);
  before();
  builder.CreateRet(builder.getCurrentFunctionReturnType()->isVoidTy() ? nullptr : builder.getInt32(result));
  builder.SetInsertPoint(stay);
}

Val Code::integer(int64_t value, Kind kind) {
  if (isFloat(kind)) return real(static_cast<double>(value), kind);
  llvm::Type* type = state_->typeOf(kind);
  return {*this, llvm::ConstantInt::get(type, llvm::APInt(64, value).trunc(type->getIntegerBitWidth()))};
}

Val Code::real(double value, Kind kind) {
  VMX_ASSERT(isFloat(kind));
  return {*this, llvm::ConstantFP::get(state_->typeOf(kind), value)};
}

Val Code::laneNumbers(int lanes, Kind kind) {
  if (lanes == 1) return integer(0, kind);
  std::vector<llvm::Constant*> numbers;
  for (int lane = 0; lane < lanes; ++lane) numbers.push_back(llvm::cast<llvm::Constant>(integer(lane, kind).raw()));
  return {*this, llvm::ConstantVector::get(numbers)};
}

Val Code::stack(int64_t bytes) {
  llvm::AllocaInst* memory = nullptr;
  atEntry([&] { memory = state_->builder.CreateAlloca(llvm::ArrayType::get(state_->builder.getInt8Ty(), bytes)); });
  memory->setAlignment(llvm::Align(64));
  return {*this, memory};
}

void Code::loop(Val begin, Val end, Val step, const std::function<void(Val)>& body) {
  const Variable counter(begin.as(*this, Kind::I64));
  loopWhile([&] { return counter.get() < end; },
            [&] {
              const Val at = counter.get();
              body(at);
              counter.set(Val(*this, state_->builder.CreateNSWAdd(at.raw(), step.like(at).raw())));
            });
}

void Code::loopWhile(const std::function<Val()>& condition, const Body& body) {
  llvm::IRBuilder<>& builder = state_->builder;
  llvm::BasicBlock* head = state_->newBlock();
  builder.CreateBr(head);
  builder.SetInsertPoint(head);
  const Val goOn = condition();
  llvm::BasicBlock* inside = state_->newBlock();
  llvm::BasicBlock* after = state_->newBlock();
  builder.CreateCondBr(goOn.raw(), inside, after);
  builder.SetInsertPoint(inside);
  body();
  builder.CreateBr(head);
  builder.SetInsertPoint(after);
}

void Code::when(Val condition, const Body& then, const Body& otherwise) {
  VMX_ASSERT(condition.kind() == Kind::Bool && condition.lanes() == 1);
  if (const auto* known = llvm::dyn_cast<llvm::ConstantInt>(condition.raw())) {
    if (const Body& taken = known->isOne() ? then : otherwise) taken();
    return;
  }
  llvm::IRBuilder<>& builder = state_->builder;
  llvm::BasicBlock* yes = state_->newBlock();
  llvm::BasicBlock* no = state_->newBlock();
  llvm::BasicBlock* after = state_->newBlock();
  builder.CreateCondBr(condition.raw(), yes, no);
  for (const auto& [block, body] : {std::pair(yes, &then), std::pair(no, &otherwise)}) {
    builder.SetInsertPoint(block);
    if (*body) (*body)();
    builder.CreateBr(after);
  }
  builder.SetInsertPoint(after);
}

void Code::choose(Val selector, int first, int last, const std::function<void(int)>& body) {
  if (first == last) return body(last);
  when(equal(selector, last), [&] { body(last); }, [&] { choose(selector, first, last - 1, body); });
}

void Code::atEntry(const Body& body) {
  llvm::IRBuilder<>& builder = state_->builder;
  const llvm::IRBuilderBase::InsertPointGuard guard(builder);
  builder.SetInsertPoint(builder.GetInsertBlock()->getParent()->getEntryBlock().getTerminator());
  body();
}

Code::Finished Code::finish() { return {std::move(state_->context), std::move(state_->module)}; }

}  // namespace vmx::compiler
