#include "compiler/cpu/factors.h"

#include <llvm/IR/IntrinsicsX86.h>

#include "compiler/codegen/code_state.h"
#include "compiler/codegen/conversions.h"

namespace vmx::compiler {
namespace {

/// An instruction for vectors of 128, 256 and 512 bits.
using Widths = std::array<llvm::Intrinsic::ID, 3>;

constexpr Widths kSumsOfShorts = {llvm::Intrinsic::x86_sse2_pmadd_wd, llvm::Intrinsic::x86_avx2_pmadd_wd,
                                  llvm::Intrinsic::x86_avx512_pmaddw_d_512};
constexpr Widths kSumsOfBytes = {llvm::Intrinsic::x86_ssse3_pmadd_ub_sw_128, llvm::Intrinsic::x86_avx2_pmadd_ub_sw,
                                 llvm::Intrinsic::x86_avx512_pmaddubs_w_512};
constexpr Widths kDotProducts = {llvm::Intrinsic::x86_avx512_vpdpbusd_128, llvm::Intrinsic::x86_avx512_vpdpbusd_256,
                                 llvm::Intrinsic::x86_avx512_vpdpbusd_512};

/// The same bits as a vector of another kind.
Val regrouped(Val vector, Kind kind) {
  Code::State& state = vector.code().state();
  const int lanes = vector.lanes() * bytesOf(vector.kind()) / bytesOf(kind);
  return {vector.code(), state.builder.CreateBitCast(vector.raw(), state.typeOf(kind, lanes))};
}

Val instruction(const Widths& widths, const std::vector<Val>& operands) {
  Code& code = operands[0].code();
  llvm::IRBuilder<>& builder = code.state().builder;
  const llvm::Intrinsic::ID id = widths.at(operands[0].lanes() * bytesOf(operands[0].kind()) / 32);
  const llvm::FunctionType* type = llvm::Intrinsic::getType(builder.getContext(), id);
  std::vector<llvm::Value*> values;
  for (const Val operand : operands)
    values.push_back(builder.CreateBitCast(operand.raw(), type->getParamType(values.size())));
  return {code, builder.CreateIntrinsic(type->getReturnType(), id, values)};
}

Val sumsOfProducts(Factors factors, Val unsignedWords, Val signedWords) {
  const Val a = regrouped(unsignedWords, Kind::I16);
  const Val b = regrouped(signedWords, Kind::I16);
  if (factors == Factors::SmallBytes) {
    return instruction(kSumsOfShorts, {instruction(kSumsOfBytes, {a, b}), splat(Val(1).like(a), a.lanes())});
  }
  if (factors == Factors::EvenBytes) return instruction(kSumsOfShorts, {a, (b << 8) >> 8});
  if (factors == Factors::OddBytes) return instruction(kSumsOfShorts, {a, b >> 8});
  const Val ofEvenBytes = instruction(kSumsOfShorts, {a & 0xFF, (b << 8) >> 8});
  return ofEvenBytes + instruction(kSumsOfShorts, {shiftRightUnsigned(a, 8), b >> 8});
}

}  // namespace

Factors factorsOf(DType dtype) {
  return dtype == DType::F16 ? Factors::F16 : dtype == DType::BF16 ? Factors::Bf16 : Factors::F32;
}

void withByteFactors(Evaluator& e, Factors otherwise, const std::function<void(Factors)>& body) {
  if (e.target().lanes < 8) return body(otherwise);
  e.code().when(
      equal(e(e.scope().machineSize(MachineSize::DotWidth)), 4), [&] { body(Factors::VnniBytes); },
      [&] { body(otherwise); });
}

int accumulatorsFor(Factors factors, const CpuTarget& target) {
  return factors == Factors::Bytes ? target.accumulators * 2 / 3 : target.accumulators;
}

Val loadFactors(Factors factors, Val base, Val element, int lanes) {
  const Kind kind = factors == Factors::F16 || factors == Factors::Bf16 ? Kind::I16 : Kind::F32;
  const Val loaded = load(advance(base, element, kind), kind, lanes);
  if (factors == Factors::F16) return lanes < 8 ? decode(loaded, DType::F16) : widenHalf(loaded);
  return factors == Factors::Bf16 ? decode(loaded, DType::BF16) : loaded;
}

Val addSums(Factors factors, Val a, Val b) {
  return factors < Factors::Bytes ? a + b : bitcast(bitcast(a, Kind::I32) + bitcast(b, Kind::I32), Kind::F32);
}

Val multiplyAdd(Factors factors, Val first, Val second, Val sum) {
  if (factors < Factors::Bytes) return fma(first, second, sum);
  if (factors != Factors::VnniBytes) {
    const Val total = bitcast(bitcast(sum, Kind::I32) + sumsOfProducts(factors, first, second), Kind::F32);
    if (factors == Factors::Bytes || sum.lanes() == 16) return total;
    // Narrow tiles have no register to spare, and LLVM would regroup the sums of several steps.
    return {sum.code(), sum.code().state().builder.CreateArithmeticFence(total.raw(), total.raw()->getType())};
  }
  llvm::Function* function = sum.code().state().builder.GetInsertBlock()->getParent();
  function->addFnAttr("target-features", sum.lanes() == 16 ? "+avx512vnni" : "+avxvnni");
  return bitcast(instruction(kDotProducts, {sum, first, second}), Kind::F32);
}

}  // namespace vmx::compiler
