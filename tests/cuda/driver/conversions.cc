// mov, cvt and cvta.

#include <algorithm>

#include "tests/cuda/driver/decode.h"

namespace standin {
namespace {

/// In the order of `mode`.
enum class Rounding : uint8_t { Nearest, TowardZero, Down, Up, None };

template <typename Function>
void convertBy(Warp& warp, const Instruction& instruction, const Function& function) {
  Lanes result;
  for (int lane = 0; lane < kLanes; ++lane) result[lane] = function(warp.values[instruction.operands[1]][lane]);
  warp.write(instruction.operands[0], result, warp.undefined[instruction.operands[1]]);
}

void betweenIntegers(Warp& warp, const Instruction& instruction) {
  convertBy(warp, instruction, [from = instruction.sourceType, to = instruction.type](uint64_t bits) {
    return extended(extended(bits, from), to);
  });
}

/// A long double holds every source exactly, so that there is one rounding.
long double valueOf(uint64_t bits, Type type) {
  if (type.kind == 's') return static_cast<int64_t>(extended(bits, type));
  if (type.kind == 'r') return fromBrainBits(bits);
  if (type.kind != 'f') return extended(bits, type);
  if (type.bits == 16) return float{fromBits<Half>(bits)};
  return type.bits == 32 ? fromBits<float>(bits) : fromBits<double>(bits);
}

double rounded(double value, Rounding rounding) {
  if (rounding == Rounding::Nearest) return std::nearbyint(value);
  if (rounding == Rounding::TowardZero) return std::trunc(value);
  return rounding == Rounding::Down ? std::floor(value) : std::ceil(value);
}

uint64_t saturated(long double value, Type to, Type from) {
  const uint64_t top = uint64_t{1} << (to.bits - 1);
  if (std::isnan(value)) return to.bits == 64 || from.bits == 64 ? extended(top, to) : 0;
  if (to.kind != 's') return static_cast<uint64_t>(std::clamp<long double>(value, 0, top - 1 + top));
  return static_cast<int64_t>(std::clamp<long double>(value, -static_cast<long double>(top), top - 1));
}

void withFloats(Warp& warp, const Instruction& instruction) {
  const Type to = instruction.type;
  const auto rounding = static_cast<Rounding>(instruction.mode);
  convertBy(warp, instruction, [&](uint64_t bits) {
    long double value = valueOf(bits, instruction.sourceType);
    if (rounding != Rounding::None) value = rounded(static_cast<double>(value), rounding);
    if (!to.isFloat()) return saturated(value, to, instruction.sourceType);
    if (to.bits == 16) return toBits(static_cast<Half>(static_cast<double>(value)));
    return to.bits == 32 ? toBits(static_cast<float>(value)) : toBits(static_cast<double>(value));
  });
}

Meaning packing(Mnemonic& mnemonic) {
  if (mnemonic.take("f16x2") && mnemonic.take("rn") && mnemonic.take("f32")) {
    return lanewise([](float high, float low) { return toBits(Half(high)) << 16 | toBits(Half(low)); });
  }
  if (mnemonic.take("bf16x2") && mnemonic.take("rn") && mnemonic.take("f32")) {
    return lanewise([](float high, float low) { return uint32_t{toBrainBits(high)} << 16 | toBrainBits(low); });
  }
  if (mnemonic.take("tf32") && mnemonic.take("rna") && mnemonic.take("f32")) {
    return lanewise([](float a) { return (toBits(a) + (std::isfinite(a) ? 0x1000 : 0)) & 0xffffe000; });
  }
  return {};
}

Meaning conversion(Mnemonic& mnemonic, Instruction& instruction) {
  if (const Meaning meaning = packing(mnemonic); meaning.run != nullptr) return meaning;
  constexpr Type kFloat = {'f', 32};
  const Type to = instruction.type = mnemonic.takeType();
  const Type from = instruction.sourceType = mnemonic.takeType();
  if (from.bits == 0) return {};
  if (!to.isFloat() && !from.isFloat()) return {betweenIntegers, 2};
  if (from.isFloat() && (!to.isFloat() || to == from)) {
    instruction.mode = mnemonic.takeOneOf({"rni", "rzi", "rmi", "rpi"});
    return instruction.mode < 0 || to.kind == 'r' ? Meaning() : Meaning{withFloats, 2};
  }
  if (const bool isExact = from.isFloat() && from.bits < to.bits; !isExact && !mnemonic.take("rn")) return {};
  if (to.kind == 'r') return from == kFloat ? lanewise([](float a) { return toBrainBits(a); }) : Meaning();
  if (from == kFloat && to.bits == 16) return lanewise([](float a) { return Half(a); });
  if (from == Type{'f', 16} && to == kFloat) return lanewise([](Half a) { return float{a}; });
  instruction.mode = static_cast<int>(Rounding::None);
  return {withFloats, 2};
}

void pack(Warp& warp, const Instruction& instruction) {
  const auto& at = instruction.operands;
  const Type half = {'u', static_cast<uint8_t>(instruction.type.bits / 2)};
  Lanes result;
  for (int lane = 0; lane < kLanes; ++lane) {
    result[lane] = extended(warp.values[at[1]][lane], half) | warp.values[at[2]][lane] << half.bits;
  }
  warp.write(at[0], result, warp.undefined[at[1]] | warp.undefined[at[2]]);
}

void unpack(Warp& warp, const Instruction& instruction) {
  const auto& at = instruction.operands;
  Lanes value = warp.values[at[2]];
  warp.write(at[0], value, warp.undefined[at[2]]);
  for (uint64_t& bits : value) bits >>= instruction.type.bits / 2;
  warp.write(at[1], value, warp.undefined[at[2]]);
}

/// Adds `offset` to the top bits of an address.
void moveAddress(Warp& warp, const Instruction& instruction) {
  const uint64_t shift = static_cast<uint64_t>(instruction.offset) << Memory::kSpaceShift;
  convertBy(warp, instruction, [shift](uint64_t address) { return address + shift; });
}

}  // namespace

Meaning decodeConversion(Mnemonic& mnemonic, Instruction& instruction) {
  if (mnemonic.name() == "cvt") return conversion(mnemonic, instruction);
  if (mnemonic.name() == "cvta") {
    const Space space = mnemonic.takeSpace();
    instruction.offset = (space == Space::Global ? 0 : static_cast<int>(space)) * (mnemonic.take("to") ? -1 : 1);
    return space != Space::Generic && mnemonic.take("u64") ? Meaning{moveAddress, 2} : Meaning();
  }
  if (mnemonic.name() == "ld" && mnemonic.take("param")) {
    instruction.type = instruction.sourceType = mnemonic.takeType();
    return instruction.offset == 0 && instruction.type.bits != 0 ? Meaning{betweenIntegers, 2} : Meaning();
  }
  if (mnemonic.name() != "mov") return {};
  instruction.type = mnemonic.takeType();
  if (instruction.type.bits == 0) return {};
  if (instruction.operandCount == 2) return lanewise([](uint64_t a) { return a; });
  return {instruction.text.find('{') < instruction.text.find(',') ? unpack : pack, 3};
}

}  // namespace standin
