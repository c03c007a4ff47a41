#include "compiler/cuda/intrinsics.h"

#include <llvm/ADT/StringExtras.h>
#include <llvm/IR/InlineAsm.h>
#include <llvm/IR/IntrinsicsNVPTX.h>

#include "compiler/codegen/code_state.h"
#include "format/cuda_abi.h"
#include "format/error.h"

namespace vmx::compiler::cuda {
namespace {

constexpr unsigned kGlobalSpace = 1;
constexpr unsigned kSharedSpace = 3;
constexpr int kWordBytes = 4;

llvm::IRBuilder<>& builderOf(Code& code) { return code.state().builder; }

char constraintOf(Kind kind) {
  switch (kind) {
    case Kind::I16: return 'h';
    case Kind::I32: return 'r';
    case Kind::I64:
    case Kind::Pointer: return 'l';
    case Kind::F32: return 'f';
    case Kind::F64: return 'd';
    default: throw InternalError("PTX has no register for so narrow an operand");
  }
}

Val intrinsic(Code& code, llvm::Intrinsic::ID id, const std::vector<Val>& operands = {}) {
  std::vector<llvm::Value*> values;
  for (const Val operand : operands) {
    values.push_back(operand.isLiteral() ? operand.as(code, Kind::I32).raw() : operand.raw());
  }
  return {code, builderOf(code).CreateIntrinsic(id, {}, values)};
}

Val specialRegister(Code& code, llvm::Intrinsic::ID id, int64_t end) {
  const Val value = intrinsic(code, id);
  llvm::cast<llvm::CallInst>(value.raw())
      ->addRangeRetAttr(llvm::ConstantRange(llvm::APInt(32, 0), llvm::APInt(32, end)));
  return convert(value, Kind::I64, true);
}

Val addressIn(Val pointer, unsigned space) {
  llvm::IRBuilder<>& builder = builderOf(pointer.code());
  llvm::Value* specific = builder.CreateAddrSpaceCast(pointer.raw(), builder.getPtrTy(space));
  return {pointer.code(), builder.CreatePtrToInt(specific, builder.getInt64Ty())};
}

/// The instruction moves 32 bits.
Val shuffle(llvm::Intrinsic::ID id, Val x, Val lane, int bound) {
  if (!lane.isLiteral()) lane = convert(lane, Kind::I32);
  auto move = [&](Val word) { return intrinsic(x.code(), id, {-1, word, lane, bound}); };
  if (x.kind() == Kind::F32) return bitcast(move(bitcast(x, Kind::I32)), Kind::F32);
  if (bytesOf(x.kind()) <= kWordBytes) return convert(move(convert(x, Kind::I32)), x.kind());
  const Val bits = bitcast(x, Kind::I64);
  const Val low = convert(move(convert(bits, Kind::I32)), Kind::I64, true);
  const Val high = convert(move(convert(bits >> 32, Kind::I32)), Kind::I64, true);
  return bitcast(low | (high << 32), x.kind());
}

Val atomic(llvm::AtomicRMWInst::BinOp op, Val pointer, Val value) {
  return {
      pointer.code(),
      builderOf(pointer.code()).CreateAtomicRMW(op, pointer.raw(), value.raw(), {}, llvm::AtomicOrdering::Monotonic)};
}

}  // namespace

std::vector<Val> assembly(Code& code, const std::string& text, std::span<const Kind> results,
                          std::span<const Val> operands, Effect effect) {
  llvm::IRBuilder<>& builder = builderOf(code);
  std::vector<std::string> constraints;
  std::vector<llvm::Type*> resultTypes;
  for (const Kind kind : results) {
    constraints.push_back({'=', constraintOf(kind)});
    resultTypes.push_back(code.state().typeOf(kind));
  }
  std::vector<llvm::Value*> values;
  std::vector<llvm::Type*> types;
  for (Val operand : operands) {
    if (operand.isLiteral()) operand = operand.as(code, isFloat(operand.kind()) ? Kind::F32 : Kind::I32);
    constraints.emplace_back(1, constraintOf(operand.kind()));
    values.push_back(operand.raw());
    types.push_back(operand.raw()->getType());
  }
  if (effect == Effect::Memory) constraints.emplace_back("~{memory}");

  llvm::Type* result = results.empty()       ? builder.getVoidTy()
                       : results.size() == 1 ? resultTypes[0]
                                             : llvm::StructType::get(builder.getContext(), resultTypes);
  llvm::CallInst* call = builder.CreateCall(llvm::InlineAsm::get(llvm::FunctionType::get(result, types, false), text,
                                                                 llvm::join(constraints, ","), effect != Effect::None),
                                            values);
  call->setDoesNotThrow();
  if (effect == Effect::None) {
    call->setDoesNotAccessMemory();
    call->addFnAttr(llvm::Attribute::WillReturn);
  } else {
    call->setConvergent();
    if (effect == Effect::Warp) call->setOnlyAccessesInaccessibleMemory();
  }
  std::vector<Val> all;
  for (unsigned k = 0; k < results.size(); ++k) {
    all.emplace_back(code, results.size() == 1 ? call : builder.CreateExtractValue(call, k));
  }
  return all;
}

Val threadNumber(Code& code, int threads) {
  return specialRegister(code, llvm::Intrinsic::nvvm_read_ptx_sreg_tid_x, threads);
}

Val blockNumber(Code& code) {
  return specialRegister(code, llvm::Intrinsic::nvvm_read_ptx_sreg_ctaid_x, kMaxCudaBlocks);
}

Val sharedMemory(Code& code) {
  constexpr const char* kName = "shared_memory";
  llvm::IRBuilder<>& builder = builderOf(code);
  llvm::Module& module = *code.state().module;
  llvm::GlobalVariable* memory = module.getNamedGlobal(kName);
  if (memory == nullptr) {
    memory = new llvm::GlobalVariable(module, llvm::ArrayType::get(builder.getInt8Ty(), 0), false,
                                      llvm::GlobalValue::ExternalLinkage, nullptr, kName, nullptr,
                                      llvm::GlobalValue::NotThreadLocal, kSharedSpace);
    memory->setAlignment(llvm::Align(128));
  }
  return {code, builder.CreateAddrSpaceCast(memory, builder.getPtrTy())};
}

Val sharedAddress(Val pointer) { return convert(addressIn(pointer, kSharedSpace), Kind::I32); }
Val globalAddress(Val pointer) { return addressIn(pointer, kGlobalSpace); }

// PTX moves at most four elements at a time, so narrow ones go in words.

Val loadVector(Val pointer, Kind kind, int lanes) {
  Code& code = pointer.code();
  const int bytes = lanes * bytesOf(kind);
  VMX_ASSERT(bytes <= kVectorBytes);
  if (lanes == 1 || bytesOf(kind) >= kWordBytes) {
    return {code,
            builderOf(code).CreateAlignedLoad(code.state().typeOf(kind, lanes), pointer.raw(), llvm::Align(bytes))};
  }
  const Kind word = bytes < kWordBytes ? Kind::I16 : Kind::I32;
  const Val words = loadVector(pointer, word, bytes / bytesOf(word));
  std::vector<Val> elements;
  for (int at = 0; at < bytes; at += bytesOf(kind)) {
    elements.push_back(convert(shiftRightUnsigned(laneOf(words, at / kWordBytes), at % kWordBytes * 8), kind));
  }
  return vectorOf(elements);
}

void storeVector(Val pointer, Val value) {
  const int size = bytesOf(value.kind());
  const int bytes = value.lanes() * size;
  VMX_ASSERT(bytes <= kVectorBytes);
  if (value.lanes() > 1 && size < kWordBytes) {
    const Kind word = bytes < kWordBytes ? Kind::I16 : Kind::I32;
    std::vector<Val> words(bytes / bytesOf(word), pointer.code().integer(0, word));
    for (int at = 0; at < bytes; at += size) {
      Val& packed = words[at / kWordBytes];
      packed = packed | (convert(laneOf(value, at / size), word, true) << (at % kWordBytes * 8));
    }
    value = vectorOf(words);
  }
  builderOf(pointer.code()).CreateAlignedStore(value.raw(), pointer.raw(), llvm::Align(bytes));
}

Val vectorOf(std::span<const Val> lanes) {
  if (lanes.size() == 1) return lanes[0];
  Code& code = lanes[0].code();
  llvm::Value* vector = llvm::PoisonValue::get(code.state().typeOf(lanes[0].kind(), static_cast<int>(lanes.size())));
  for (size_t k = 0; k < lanes.size(); ++k) vector = builderOf(code).CreateInsertElement(vector, lanes[k].raw(), k);
  return {code, vector};
}

void startCopy(Val to, Val from, Val isWanted) {
  assembly(to.code(),
           "{ .reg .pred skips; setp.eq.u32 skips, $2, 0; cp.async.cg.shared.global [$0], [$1], 16, skips; }", {},
           std::array{sharedAddress(to), globalAddress(from), convert(isWanted, Kind::I32)}, Effect::Memory);
}

void commitCopies(Code& code) { assembly(code, "cp.async.commit_group;", {}, {}, Effect::Memory); }

void awaitCopies(Code& code, int pending) {
  assembly(code, "cp.async.wait_group " + std::to_string(pending) + ";", {}, {}, Effect::Memory);
}

void syncBlock(Code& code) { intrinsic(code, llvm::Intrinsic::nvvm_barrier0); }
void syncWarp(Code& code) { assembly(code, "bar.warp.sync 0xffffffff;", {}, {}, Effect::Memory); }

Val shuffleXor(Val x, Val bits) { return shuffle(llvm::Intrinsic::nvvm_shfl_sync_bfly_i32, x, bits, kWarp - 1); }
Val shuffleUp(Val x, Val distance) { return shuffle(llvm::Intrinsic::nvvm_shfl_sync_up_i32, x, distance, 0); }

Val ballot(Val condition) {
  return intrinsic(condition.code(), llvm::Intrinsic::nvvm_vote_ballot_sync, {-1, condition});
}

Val lanesMatching(Val x) { return intrinsic(x.code(), llvm::Intrinsic::nvvm_match_any_sync_i64, {-1, x}); }

Val countOnes(Val bits) {
  return {bits.code(), builderOf(bits.code()).CreateUnaryIntrinsic(llvm::Intrinsic::ctpop, bits.raw())};
}

Val atomicAdd(Val pointer, Val value) { return atomic(llvm::AtomicRMWInst::Add, pointer, value); }
Val atomicExchange(Val pointer, Val value) { return atomic(llvm::AtomicRMWInst::Xchg, pointer, value); }
Val atomicMax(Val pointer, Val value) { return atomic(llvm::AtomicRMWInst::Max, pointer, value); }

Val compareAndSwap(Val pointer, Val expected, Val value) {
  llvm::IRBuilder<>& builder = builderOf(pointer.code());
  constexpr auto kRelaxed = llvm::AtomicOrdering::Monotonic;
  llvm::Value* outcome =
      builder.CreateAtomicCmpXchg(pointer.raw(), expected.like(value).raw(), value.raw(), {}, kRelaxed, kRelaxed);
  return {pointer.code(), builder.CreateExtractValue(outcome, 0)};
}

}  // namespace vmx::compiler::cuda
