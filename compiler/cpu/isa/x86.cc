#include "compiler/cpu/isa/x86.h"

#include <llvm/IR/IntrinsicsX86.h>

#include <array>

#include "compiler/codegen/code_state.h"
#include "compiler/cpu/isa/instructions.h"
#include "compiler/cpu/isa/microkernel.h"

namespace vmx::compiler::x86 {
namespace {

constexpr Features kF16c = 1;
constexpr Features kAvxVnni = 2;
constexpr Features kAvx512 = 4;
constexpr Features kAvx512Vnni = 8;
constexpr Features kAvx512Bf16 = 16;

/// An instruction for vectors of 128, 256 and 512 bits.
using Widths = std::array<llvm::Intrinsic::ID, 3>;

constexpr Widths kPmaddwd = {llvm::Intrinsic::x86_sse2_pmadd_wd, llvm::Intrinsic::x86_avx2_pmadd_wd,
                             llvm::Intrinsic::x86_avx512_pmaddw_d_512};
constexpr Widths kPmaddubsw = {llvm::Intrinsic::x86_ssse3_pmadd_ub_sw_128, llvm::Intrinsic::x86_avx2_pmadd_ub_sw,
                               llvm::Intrinsic::x86_avx512_pmaddubs_w_512};
constexpr Widths kVpdpbusd = {llvm::Intrinsic::x86_avx512_vpdpbusd_128, llvm::Intrinsic::x86_avx512_vpdpbusd_256,
                              llvm::Intrinsic::x86_avx512_vpdpbusd_512};

constexpr Widths kVpdpwssd = {llvm::Intrinsic::x86_avx512_vpdpwssd_128, llvm::Intrinsic::x86_avx512_vpdpwssd_256,
                              llvm::Intrinsic::x86_avx512_vpdpwssd_512};
constexpr Widths kVdpbf16ps = {llvm::Intrinsic::x86_avx512bf16_dpbf16ps_128,
                               llvm::Intrinsic::x86_avx512bf16_dpbf16ps_256,
                               llvm::Intrinsic::x86_avx512bf16_dpbf16ps_512};
constexpr Widths kVcvtneps2bf16 = {llvm::Intrinsic::not_intrinsic, llvm::Intrinsic::x86_avx512bf16_cvtneps2bf16_256,
                                   llvm::Intrinsic::x86_avx512bf16_cvtneps2bf16_512};

void allowVnni(Val sums) { allow(sums.code(), sums.lanes() == kWidestVector ? "+avx512vnni" : "+avxvnni"); }

/// It takes its operands' bits as the vectors that it needs.
Val instruction(const Widths& widths, const std::vector<Val>& operands) {
  Code& code = operands[0].code();
  llvm::IRBuilder<>& builder = code.state().builder;
  const llvm::Intrinsic::ID id = widths.at(operands[0].lanes() * bytesOf(operands[0].kind()) / 32);
  const llvm::FunctionType* type = llvm::Intrinsic::getType(builder.getContext(), id);
  std::vector<llvm::Value*> values;
  for (const Val operand : operands) {
    values.push_back(builder.CreateBitCast(operand.raw(), type->getParamType(values.size())));
  }
  return {code, builder.CreateIntrinsic(type->getReturnType(), id, values)};
}

Val asShorts(Val words) { return reinterpreted(words, Kind::I16); }
Val evenSigned(Val words) { return (asShorts(words) << 8) >> 8; }
Val oddSigned(Val words) { return asShorts(words) >> 8; }

/// LLVM would regroup the additions of several steps, for which 16 registers have no room. Its fence takes only floats.
Val addInOrder(Val sums, Val terms) {
  const Val total = sums + terms;
  if (total.lanes() == kWidestVector) return total;
  return bitcast(fenced(bitcast(total, Kind::F32)), Kind::I32);
}

Val scaleByPowerOfTwo(Val x, Val n) {
  if (x.kind() != Kind::F32 || x.lanes() != kWidestVector) return {};
  llvm::IRBuilder<>& builder = x.code().state().builder;
  constexpr int kCurrentRounding = 4;
  return {x.code(), builder.CreateIntrinsic(
                        x.raw()->getType(), llvm::Intrinsic::x86_avx512_mask_scalef_ps_512,
                        {x.raw(), n.raw(), x.raw(), builder.getInt16(0xFFFF), builder.getInt32(kCurrentRounding)})};
}

Val floatStep(Val left, Val right, Val sums) { return fma(left, right, sums); }

Val narrowToBrainFloat(Val x) {
  if (x.lanes() != kWidestVector && x.lanes() != kWidestVector / 2) return {};
  allow(x.code(), "+avx512bf16");
  Code::State& state = x.code().state();
  return {x.code(),
          state.builder.CreateBitCast(instruction(kVcvtneps2bf16, {x}).raw(), state.typeOf(Kind::I16, x.lanes()))};
}

Val brainFloatStep(Val left, Val right, Val sums) {
  allow(sums.code(), "+avx512bf16");
  return instruction(kVdpbf16ps, {sums, left, right});
}

Val shortStep(Val left, Val right, Val sums) { return addInOrder(sums, instruction(kPmaddwd, {left, right})); }

Val vnniShortStep(Val left, Val right, Val sums) {
  allowVnni(sums);
  return instruction(kVpdpwssd, {sums, left, right});
}

Val vnniStep(Val left, Val right, Val sums) {
  allowVnni(sums);
  return instruction(kVpdpbusd, {sums, left, right});
}

Val addShortSums(Val pairs, Val sums) {
  return addInOrder(sums, instruction(kPmaddwd, {pairs, splat(Val(1).like(pairs), pairs.lanes())}));
}

/// Pairs of products are added in 16 bits, where they saturate.
Val pairStep(Val left, Val right, Val sums) { return addShortSums(instruction(kPmaddubsw, {left, right}), sums); }

Val shortSumStep(Val left, Val right, Val pairs) {
  const Val more = instruction(kPmaddubsw, {left, right});
  return pairs.exists() ? asShorts(fenced(reinterpreted(pairs + more, Kind::F32))) : more;
}

constexpr ShortSums kPairSums = {shortSumStep, addShortSums};

Val wideningStep(Val left, Val right, Val sums) {
  const Val ofEvenBytes = instruction(kPmaddwd, {asShorts(left) & 0xFF, evenSigned(right)});
  return sums + (ofEvenBytes + instruction(kPmaddwd, {shiftRightUnsigned(asShorts(left), 8), oddSigned(right)}));
}

// In these two, a left word holds two of its bytes as int16.
Val evenStep(Val left, Val right, Val sums) {
  return addInOrder(sums, instruction(kPmaddwd, {left, evenSigned(right)}));
}
Val oddStep(Val left, Val right, Val sums) { return addInOrder(sums, instruction(kPmaddwd, {left, oddSigned(right)})); }

constexpr TileShape kTile = {6, 64};

// clang-format off
constexpr std::array<Microkernel, 2> kByteHalves = {{
    {"u8s8_even",       kBytes,       kTile, 4, 0,           nullptr,          evenStep},
    {"u8s8_odd",        kBytes,       kTile, 4, 0,           nullptr,          oddStep},
}};

constexpr auto kMicrokernels = std::to_array<Microkernel>({
    // name             types         tile  group  needs     widen             step          temporaries, halves, matrix step, short sums
    {"f32f16_f16c",     kHalves,      kTile, 1, kF16c,       widenHalf,        floatStep},
    {"bf16_avx512",     kBrainPairs,  kTile, 2, kAvx512Bf16, nullptr,          brainFloatStep},
    {"i16_avx512vnni",  kShorts,      kTile, 2, kAvx512Vnni, nullptr,          vnniShortStep},
    {"i16_avxvnni",     kShorts,      kTile, 2, kAvxVnni,    nullptr,          vnniShortStep},
    {"i16",             kShorts,      kTile, 2, 0,           nullptr,          shortStep},
    {"u8s8_avx512vnni", kBytes,       kTile, 4, kAvx512Vnni, nullptr,          vnniStep},
    {"u8s8_avx512",     kBytes,       kTile, 4, kAvx512,     nullptr,          wideningStep, true},
    {"u8s8_avxvnni",    kBytes,       kTile, 4, kAvxVnni,    nullptr,          vnniStep},
    {"u8s8_pairs",      kBytes,       kTile, 4, 0,           nullptr,          pairStep,     false, kByteHalves},
    {"u8s8",            kBytes,       kTile, 4, 0,           nullptr,          wideningStep, true},
    {"u4s8_avx512vnni", kNibbles,     kTile, 4, kAvx512Vnni, nullptr,          vnniStep},
    {"u4s8_avxvnni",    kNibbles,     kTile, 4, kAvxVnni,    nullptr,          vnniStep},
    {"u4s8",            kNibbles,     kTile, 4, 0,           nullptr,          pairStep,     false, {}, nullptr, &kPairSums},
});
// clang-format on

constexpr Isa kIsa = {.microkernels = kMicrokernels, .triple = "x86_64-unknown-linux-gnu"};

}  // namespace

Processor processorOf(std::string_view target) {
  const std::string level(target.substr(0, target.find('+')));
  Processor processor = {.name = level, .target = std::string(target), .isa = &kIsa, .lanes = 4, .accumulators = 12};
  if (level == "x86-64-v2") return processor;
  processor.features = kF16c;
  processor.featuresOfDot4 = kAvxVnni;
  processor.lanes = 8;
  processor.convertsHalves = true;
  if (level == "x86-64-v3") return processor;
  processor.features |= kAvx512;
  processor.featuresOfDot4 = kAvx512Vnni;
  processor.lanes = 16;
  processor.accumulators = 24;
  processor.scaleByPowerOfTwo = scaleByPowerOfTwo;
  if (level == target) return processor;
  processor.features |= kAvx512Bf16;
  processor.multipliesBrainFloats = true;
  processor.narrowToBrainFloat = narrowToBrainFloat;
  return processor;
}

}  // namespace vmx::compiler::x86
