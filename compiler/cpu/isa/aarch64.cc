// NEON has 32 registers of four floats. A register block takes 24 for its sums, which are 6 rows by 16 columns, four
// for a row of the panel, and the rest for left elements.

#include "compiler/cpu/isa/aarch64.h"

#include <llvm/IR/IntrinsicsAArch64.h>

#include <array>

#include "compiler/codegen/code_state.h"
#include "compiler/cpu/isa/instructions.h"
#include "compiler/cpu/isa/microkernel.h"

namespace vmx::compiler::aarch64 {
namespace {

namespace intrinsic = llvm::Intrinsic;

constexpr Features kDotProduct = 1;
constexpr Features kI8mm = 2;
constexpr Features kBf16 = 4;

/// For a vector with the same word in every lane. An instruction can read that from one lane of a register, whereas a
/// load into all lanes takes a turn in the pipes that multiply. The fence keeps LLVM from choosing such a load.
Val fromOneLane(Val same) {
  llvm::IRBuilder<>& builder = same.code().state().builder;
  const Val word = laneOf(same, 0);
  llvm::Value* nothing = llvm::PoisonValue::get(same.code().state().typeOf(Kind::F32, same.lanes()));
  const Val one =
      fenced({same.code(), builder.CreateInsertElement(nothing, bitcast(word, Kind::F32).raw(), uint64_t{0})});
  const Val typed = bitcast(one, same.kind());
  return pickLanes(typed, typed, std::vector(same.lanes(), 0));
}

/// One of the instructions that add products of bytes, or of bfloat16, to four sums.
Val products(intrinsic::ID id, Val sums, Val a, Val b) {
  llvm::IRBuilder<>& builder = sums.code().state().builder;
  const bool ofFloats = isFloat(sums.kind());
  const bool needsDotProduct = id == intrinsic::aarch64_neon_sdot;
  allow(sums.code(), ofFloats ? "+bf16" : needsDotProduct ? "+dotprod" : "+i8mm");
  llvm::Type* type = ofFloats ? llvm::FixedVectorType::get(builder.getBFloatTy(), 8)
                              : llvm::FixedVectorType::get(builder.getInt8Ty(), 16);
  return {sums.code(), builder.CreateIntrinsic(
                           sums.raw()->getType(), id,
                           {sums.raw(), builder.CreateBitCast(a.raw(), type), builder.CreateBitCast(b.raw(), type)})};
}

Val sdot(Val sums, Val a, Val b) { return products(intrinsic::aarch64_neon_sdot, sums, a, b); }

Val floatStep(Val left, Val right, Val sums) { return fma(right, fromOneLane(left), sums); }
Val widenBrainFloat(Val bits) { return decode(bits, DType::BF16); }

Val brainFloatStep(Val left, Val right, Val sums) {
  return products(intrinsic::aarch64_neon_bfdot, sums, right, fromOneLane(left));
}
Val bfmmla(Val left, Val right, Val sums) { return products(intrinsic::aarch64_neon_bfmmla, sums, left, right); }

Val narrowToBrainFloat(Val x) {
  if (x.lanes() != 4) return {};
  allow(x.code(), "+bf16");
  llvm::IRBuilder<>& builder = x.code().state().builder;
  llvm::Value* narrow = builder.CreateFPTrunc(x.raw(), x.raw()->getType()->getWithNewType(builder.getBFloatTy()));
  return {x.code(), builder.CreateBitCast(narrow, x.code().state().typeOf(Kind::I16, x.lanes()))};
}

Val dotStep(Val left, Val right, Val sums) { return sdot(sums, right, fromOneLane(left)); }
Val smmla(Val left, Val right, Val sums) { return products(intrinsic::aarch64_neon_smmla, sums, left, right); }

/// Multiplies the even and the odd bytes as int16, in which each product is exact.
template <bool kIsLeftSigned>
Val wideningStep(Val left, Val right, Val sums) {
  for (const int shift : {8, 0}) {
    const Val a = reinterpreted(left, Kind::I16) << shift;
    const Val terms =
        (kIsLeftSigned ? a >> 8 : shiftRightUnsigned(a, 8)) * ((reinterpreted(right, Kind::I16) << shift) >> 8);
    llvm::IRBuilder<>& builder = sums.code().state().builder;
    const Val pairs(sums.code(),
                    builder.CreateIntrinsic(sums.raw()->getType(), intrinsic::aarch64_neon_saddlp, {terms.raw()}));
    sums = bitcast(fenced(bitcast(sums + pairs, Kind::F32)), Kind::I32);  // or LLVM regroups the additions
  }
  return sums;
}

// In these three the left operand is a vector of the weights' codes, and the right one the same word in every lane.
Val nibbleStep(Val left, Val right, Val sums) { return sdot(sums, left, fromOneLane(right)); }
Val mixedStep(Val left, Val right, Val sums) {
  return products(intrinsic::aarch64_neon_usdot, sums, left, fromOneLane(right));
}
/// The top bit of a code stands for 128, which sdot takes as -128.
Val splitStep(Val left, Val right, Val sums) {
  constexpr int kLowBits = 0x7F7F7F7F;
  return nibbleStep(left & kLowBits, right, sums) - nibbleStep(left & ~kLowBits, right, sums & 0);
}

constexpr TileShape kTile = {6, 64};
constexpr OperandTypes kSignedBytes = {DType::I8, DType::I8, DType::I32};

// clang-format off
constexpr auto kMicrokernels = std::to_array<Microkernel>({
    // name          types         tile  group  needs     widen            step         temporaries, halves, matrix step
    {"f32_neon",     {},           kTile, 1, 0,           nullptr,         floatStep},
    {"f32f16_neon",  kHalves,      kTile, 1, 0,           widenHalf,       floatStep},
    {"f32bf16_neon", kBrainFloats, kTile, 1, 0,           widenBrainFloat, floatStep},
    {"bf16_bfmmla",  kBrainPairs,  kTile, 2, kBf16,       nullptr,         brainFloatStep,      false, {}, bfmmla},
    {"s8s8_i8mm",    kSignedBytes, kTile, 4, kI8mm,       nullptr,         dotStep,             false, {}, smmla},
    {"s8s8_sdot",    kSignedBytes, kTile, 4, kDotProduct, nullptr,         dotStep},
    {"s8s8",         kSignedBytes, kTile, 4, 0,           nullptr,         wideningStep<true>,  true},
    {"u8s8_i8mm",    kBytes,       kTile, 4, kI8mm,       nullptr,         mixedStep},
    {"u8s8_sdot",    kBytes,       kTile, 4, kDotProduct, nullptr,         splitStep,           true},
    {"u8s8",         kBytes,       kTile, 4, 0,           nullptr,         wideningStep<false>, true},
    {"u4s8_sdot",    kNibbles,     kTile, 4, kDotProduct, nullptr,         nibbleStep},
    {"u4s8",         kNibbles,     kTile, 4, 0,           nullptr,         wideningStep<false>, true},
});
// clang-format on

constexpr Isa kIsa = {.microkernels = kMicrokernels,
                      .triple = "aarch64-unknown-linux-gnu",
                      .cpu = "generic",
                      .tuning = "neoverse-n1",
                      .keepsInstructionOrder = true,
                      .leftBytes = DType::I8,
                      .hasMaskedLoads = false};

}  // namespace

Processor processorOf(std::string_view target) {
  const bool hasBf16 = target.ends_with("+bf16");
  return {.name = "aarch64",
          .target = std::string(target),
          .isa = &kIsa,
          .features = hasBf16 ? kBf16 : 0,
          .featuresOfDot4 = kDotProduct,
          .featuresOfDot8 = kI8mm,
          .lanes = 4,
          .accumulators = 24,
          .convertsHalves = true,
          .multipliesBrainFloats = hasBf16,
          .narrowToBrainFloat = hasBf16 ? narrowToBrainFloat : nullptr};
}

}  // namespace vmx::compiler::aarch64
