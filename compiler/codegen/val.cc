// Operations on values.

#include <numeric>

#include "compiler/codegen/code_state.h"
#include "format/error.h"

namespace vmx::compiler {
namespace {

using Opcode = llvm::Instruction::BinaryOps;
using Predicate = llvm::CmpInst::Predicate;

llvm::IRBuilder<>& builderOf(Val a) { return a.code().state().builder; }

void unify(Val& a, Val& b) {
  a = a.like(b);
  b = b.like(a);
  const int lanes = std::max(a.lanes(), b.lanes());
  a = splat(a, lanes);
  b = splat(b, lanes);
}

Val binary(Val a, Val b, Opcode onIntegers, Opcode onFloats) {
  unify(a, b);
  return {a.code(), builderOf(a).CreateBinOp(isFloat(a.kind()) ? onFloats : onIntegers, a.raw(), b.raw())};
}

Val bitwise(Val a, Val b, Opcode opcode) {
  unify(a, b);
  VMX_ASSERT(!isFloat(a.kind()));
  return binary(a, b, opcode, opcode);
}

Val compare(Val a, Val b, Predicate onIntegers, Predicate onFloats) {
  unify(a, b);
  return {a.code(), builderOf(a).CreateCmp(isFloat(a.kind()) ? onFloats : onIntegers, a.raw(), b.raw())};
}

Val floatFunction(llvm::Intrinsic::ID id, Val a) {
  VMX_ASSERT(isFloat(a.kind()));
  return {a.code(), builderOf(a).CreateUnaryIntrinsic(id, a.raw())};
}

Val countZeros(llvm::Intrinsic::ID id, Val a) {
  return {a.code(), builderOf(a).CreateBinaryIntrinsic(id, a.raw(), builderOf(a).getFalse())};
}

llvm::Value* maskOrAll(Val pointer, Val mask, int lanes) {
  return splat(mask.exists() ? mask : pointer.code().integer(1, Kind::Bool), lanes).raw();
}

llvm::Align alignmentOf(const Code& code, Kind kind) {
  return llvm::Align(code.backend() == Backend::Cuda ? bytesOf(kind) : 1);
}

void prefetchWith(Val pointer, int locality) {
  llvm::IRBuilder<>& builder = builderOf(pointer);
  llvm::Value* forReading = builder.getInt32(0);
  llvm::Value* ofData = builder.getInt32(1);
  builder.CreateIntrinsic(llvm::Intrinsic::prefetch, {builder.getPtrTy()},
                          {pointer.raw(), forReading, builder.getInt32(locality), ofData});
}

}  // namespace

int bytesOf(Kind kind) {
  switch (kind) {
    case Kind::Bool:
    case Kind::I8: return 1;
    case Kind::I16: return 2;
    case Kind::I32:
    case Kind::F32: return 4;
    default: return 8;
  }
}

Kind Val::kind() const {
  if (isLiteral()) return literal_ == Literal::Integer ? Kind::I64 : Kind::F32;
  const llvm::Type* type = value_->getType()->getScalarType();
  if (type->isPointerTy()) return Kind::Pointer;
  if (type->isFloatingPointTy()) return type->isFloatTy() ? Kind::F32 : Kind::F64;
  switch (type->getIntegerBitWidth()) {
    case 1: return Kind::Bool;
    case 8: return Kind::I8;
    case 16: return Kind::I16;
    case 32: return Kind::I32;
    default: return Kind::I64;
  }
}

int Val::lanes() const {
  const auto* vector = isLiteral() ? nullptr : llvm::dyn_cast<llvm::FixedVectorType>(value_->getType());
  return vector != nullptr ? static_cast<int>(vector->getNumElements()) : 1;
}

Val Val::like(Val other) const {
  VMX_ASSERT(exists() && other.exists() && !(isLiteral() && other.isLiteral()));
  return other.isLiteral() ? *this : as(other.code(), other.kind());
}

Val Val::as(Code& code, Kind kind) const {
  if (literal_ == Literal::Integer) return code.integer(integer_, kind);
  if (literal_ == Literal::Real) return code.real(real_, kind);
  VMX_ASSERT(this->kind() == kind);
  return *this;
}

Val operator+(Val a, Val b) { return binary(a, b, Opcode::Add, Opcode::FAdd); }
Val operator-(Val a, Val b) { return binary(a, b, Opcode::Sub, Opcode::FSub); }
Val operator*(Val a, Val b) { return binary(a, b, Opcode::Mul, Opcode::FMul); }
Val operator/(Val a, Val b) { return binary(a, b, Opcode::SDiv, Opcode::FDiv); }
Val operator%(Val a, Val b) { return bitwise(a, b, Opcode::SRem); }
Val divideUnsigned(Val a, Val b) { return bitwise(a, b, Opcode::UDiv); }
Val operator&(Val a, Val b) { return bitwise(a, b, Opcode::And); }
Val operator|(Val a, Val b) { return bitwise(a, b, Opcode::Or); }
Val operator^(Val a, Val b) { return bitwise(a, b, Opcode::Xor); }
Val operator<<(Val a, Val b) { return bitwise(a, b, Opcode::Shl); }
Val operator>>(Val a, Val b) { return bitwise(a, b, Opcode::AShr); }
Val shiftRightUnsigned(Val a, Val b) { return bitwise(a, b, Opcode::LShr); }
Val operator~(Val a) { return a ^ -1; }
Val operator-(Val a) { return isFloat(a.kind()) ? Val(a.code(), builderOf(a).CreateFNeg(a.raw())) : 0 - a; }

Val operator<(Val a, Val b) { return compare(a, b, Predicate::ICMP_SLT, Predicate::FCMP_OLT); }
Val operator<=(Val a, Val b) { return compare(a, b, Predicate::ICMP_SLE, Predicate::FCMP_OLE); }
Val equal(Val a, Val b) { return compare(a, b, Predicate::ICMP_EQ, Predicate::FCMP_OEQ); }
Val lessUnsigned(Val a, Val b) { return compare(a, b, Predicate::ICMP_ULT, Predicate::FCMP_OLT); }
Val isNan(Val a) { return compare(a, a, Predicate::ICMP_NE, Predicate::FCMP_UNO); }

Val select(Val condition, Val a, Val b) {
  VMX_ASSERT(condition.kind() == Kind::Bool);
  if (a.isLiteral() && b.isLiteral()) a = a.as(condition.code(), a.kind());
  unify(a, b);
  const int lanes = std::max(a.lanes(), condition.lanes());
  return {a.code(), builderOf(a).CreateSelect(condition.raw(), splat(a, lanes).raw(), splat(b, lanes).raw())};
}

Val fma(Val a, Val b, Val c) {
  unify(a, b);
  unify(a, c);
  unify(a, b);
  if (!isFloat(a.kind())) return a * b + c;
  return {a.code(),
          builderOf(a).CreateIntrinsic(llvm::Intrinsic::fmuladd, {a.raw()->getType()}, {a.raw(), b.raw(), c.raw()})};
}

Val abs(Val a) { return isFloat(a.kind()) ? floatFunction(llvm::Intrinsic::fabs, a) : max(a, -a); }
Val sqrt(Val a) { return floatFunction(llvm::Intrinsic::sqrt, a); }
Val floor(Val a) { return floatFunction(llvm::Intrinsic::floor, a); }
Val ceil(Val a) { return floatFunction(llvm::Intrinsic::ceil, a); }
Val roundToEven(Val a) { return floatFunction(llvm::Intrinsic::roundeven, a); }

Val copySign(Val magnitude, Val sign) {
  unify(magnitude, sign);
  return {sign.code(), builderOf(sign).CreateBinaryIntrinsic(llvm::Intrinsic::copysign, magnitude.raw(), sign.raw())};
}

Val convert(Val a, Kind kind, bool isUnsigned) {
  if (a.kind() == kind) return a;
  if (kind == Kind::Bool) return ~equal(a, 0);
  llvm::Type* type = a.code().state().typeOf(kind, a.lanes());
  const bool isSigned = !isUnsigned && a.kind() != Kind::Bool;
  llvm::Value* result =
      builderOf(a).CreateCast(llvm::CastInst::getCastOpcode(a.raw(), isSigned, type, isSigned), a.raw(), type);
  return {a.code(), isFloat(a.kind()) && !isFloat(kind) ? builderOf(a).CreateFreeze(result) : result};
}

Val bitcast(Val a, Kind kind) {
  VMX_ASSERT(bytesOf(kind) == bytesOf(a.kind()));
  return {a.code(), builderOf(a).CreateBitCast(a.raw(), a.code().state().typeOf(kind, a.lanes()))};
}

Val widenHalf(Val bits) {
  llvm::IRBuilder<>& builder = builderOf(bits);
  llvm::Value* half = builder.CreateBitCast(bits.raw(), bits.raw()->getType()->getWithNewType(builder.getHalfTy()));
  return {bits.code(), builder.CreateFPExt(half, bits.code().state().typeOf(Kind::F32, bits.lanes()))};
}

Val narrowToHalf(Val a) {
  llvm::IRBuilder<>& builder = builderOf(a);
  llvm::Value* half = builder.CreateFPTrunc(a.raw(), a.raw()->getType()->getWithNewType(builder.getHalfTy()));
  return {a.code(), builder.CreateBitCast(half, a.code().state().typeOf(Kind::I16, a.lanes()))};
}

Val fenced(Val a) {
  if (a.code().backend() == Backend::Cuda) return a;
  return {a.code(), builderOf(a).CreateArithmeticFence(a.raw(), a.raw()->getType())};
}

Val splat(Val a, int lanes) {
  if (a.lanes() == lanes) return a;
  VMX_ASSERT(a.lanes() == 1);
  return {a.code(), builderOf(a).CreateVectorSplat(lanes, a.raw())};
}

Val pickLanes(Val a, Val b, std::span<const int> picks) {
  return {a.code(), builderOf(a).CreateShuffleVector(a.raw(), b.raw(), llvm::ArrayRef(picks.data(), picks.size()))};
}

Val laneOf(Val a, Val lane) {
  if (a.lanes() == 1) return a;
  return {a.code(), builderOf(a).CreateExtractElement(a.raw(), lane.as(a.code(), Kind::I64).raw())};
}

Val foldLanes(Val a, const std::function<Val(Val, Val)>& combine, int left) {
  while (a.lanes() > std::max(left, 2)) {
    std::vector<int> all(a.lanes());
    std::iota(all.begin(), all.end(), 0);
    const size_t half = all.size() / 2;
    const Val low = pickLanes(a, a, std::span(all).first(half));
    a = combine(low, pickLanes(a, a, std::span(all).last(half)));
  }
  if (a.lanes() <= left) return a;
  const Val first = laneOf(a, 0);
  return combine(first, laneOf(a, 1));
}

Val laneBits(Val mask) {
  if (mask.code().backend() == Backend::Cuda) {  // whose vectors are only lists of scalars
    Val bits = mask.code().integer(0);
    for (int lane = 0; lane < mask.lanes(); ++lane) bits = bits | (convert(laneOf(mask, lane), Kind::I64) << lane);
    return bits;
  }
  llvm::IRBuilder<>& builder = builderOf(mask);
  llvm::Value* bits = builder.CreateBitCast(mask.raw(), builder.getIntNTy(mask.lanes()));
  return {mask.code(), builder.CreateZExt(bits, builder.getInt64Ty())};
}

Val countTrailingZeros(Val a) { return countZeros(llvm::Intrinsic::cttz, a); }
Val countLeadingZeros(Val a) { return countZeros(llvm::Intrinsic::ctlz, a); }

Val advance(Val pointer, Val count, Kind kind) {
  Code& code = pointer.code();
  llvm::Type* element = code.state().typeOf(kind == Kind::Bool ? Kind::I8 : kind);
  return {code, builderOf(pointer).CreateGEP(element, pointer.raw(), count.as(code, count.kind()).raw())};
}

Val load(Val pointer, Kind kind, int lanes, Val mask) {
  Code& code = pointer.code();
  llvm::IRBuilder<>& builder = builderOf(pointer);
  llvm::Type* type = code.state().typeOf(kind, lanes);
  llvm::Constant* zero = llvm::Constant::getNullValue(type);
  const llvm::Align alignment = alignmentOf(code, kind);
  if (pointer.lanes() > 1) {
    return {code, builder.CreateMaskedGather(type, pointer.raw(), alignment, maskOrAll(pointer, mask, lanes), zero)};
  }
  if (!mask.exists()) return {code, builder.CreateAlignedLoad(type, pointer.raw(), alignment)};
  VMX_ASSERT(lanes > 1);
  return {code, builder.CreateMaskedLoad(type, pointer.raw(), alignment, splat(mask, lanes).raw(), zero)};
}

void store(Val pointer, Val value, Val mask) {
  llvm::IRBuilder<>& builder = builderOf(pointer);
  const llvm::Align alignment = alignmentOf(pointer.code(), value.kind());
  if (const int lanes = pointer.lanes(); lanes > 1) {
    builder.CreateMaskedScatter(splat(value, lanes).raw(), pointer.raw(), alignment, maskOrAll(pointer, mask, lanes));
  } else if (mask.exists()) {
    VMX_ASSERT(value.lanes() > 1);
    builder.CreateMaskedStore(value.raw(), pointer.raw(), alignment, splat(mask, value.lanes()).raw());
  } else {
    builder.CreateAlignedStore(value.raw(), pointer.raw(), alignment);
  }
}

Val addressOf(Val pointer) {
  llvm::IRBuilder<>& builder = pointer.code().state().builder;
  return {pointer.code(), builder.CreatePtrToInt(pointer.raw(), builder.getInt64Ty())};
}

void prefetch(Val pointer, bool far) { prefetchWith(pointer, far ? 2 : 3); }
void prefetchOnce(Val pointer) { prefetchWith(pointer, 0); }

}  // namespace vmx::compiler
