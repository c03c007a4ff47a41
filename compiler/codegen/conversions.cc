#include "compiler/codegen/conversions.h"

#include <cmath>
#include <limits>

#include "format/narrow_float.h"

namespace vmx::compiler {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();
constexpr double kNan = std::numeric_limits<double>::quiet_NaN();
constexpr int kSingleFraction = 23;
constexpr int kSingleBias = 127;
constexpr int kSingleInfinity = 0x7f800000;

bool isNarrowFloat(DType dtype) { return isFloat(dtype) && bitsOf(dtype) < 32; }

Kind integerKind(int bytes) {
  return bytes == 1 ? Kind::I8 : bytes == 2 ? Kind::I16 : bytes == 4 ? Kind::I32 : Kind::I64;
}

bool hasInstructions(Val x, DType dtype) { return dtype == DType::F16 && x.code().convertsHalves(); }

Val decodeFloat(Val bits, DType dtype) {
  if (hasInstructions(bits, dtype)) return widenHalf(convert(bits, Kind::I16));
  if (dtype == DType::BF16) return bitcast(bits << 16, Kind::F32);
  if (dtype == DType::F8E8M0) {
    return select(equal(bits, 255), kNan, max(bitcast(bits << kSingleFraction, Kind::F32), 0x1p-127));
  }
  const auto [fraction, bias, specials, largest] = narrowFormatOf(dtype);
  const int signBit = 1 << (bitsOf(dtype) - 1);
  const Val magnitude = bits & (signBit - 1);
  const Val aligned = magnitude << (kSingleFraction - fraction);
  const Val normal = bitcast(aligned + ((kSingleBias - bias) << kSingleFraction), Kind::F32);
  const Val subnormal = convert(magnitude, Kind::F32) * std::ldexp(1, 1 - bias - fraction);
  Val size = select(magnitude < (1 << fraction), subnormal, normal);
  if (specials == Specials::Ieee) size = select(size > largest, bitcast(aligned | kSingleInfinity, Kind::F32), size);
  if (specials == Specials::LastIsNan) size = select(size > largest, kNan, size);
  if (specials == Specials::NegativeZeroIsNan) size = select(equal(bits, signBit), kNan, size);
  return copySign(size, bitcast(bits << (32 - bitsOf(dtype)), Kind::F32));
}

Val encodeFloat(Val x, DType dtype) {
  if (hasInstructions(x, dtype)) return narrowToHalf(x);
  if (dtype == DType::BF16) return bitcast(x, Kind::I32) >> 16;
  if (dtype == DType::F8E8M0) return bitcast(x, Kind::I32) >> kSingleFraction;
  const auto [fraction, bias, specials, largest] = narrowFormatOf(dtype);
  const int signBit = 1 << (bitsOf(dtype) - 1);
  const Val size = abs(x);
  const Val aligned = bitcast(size, Kind::I32) >> (kSingleFraction - fraction);
  const Val subnormal = convert(size * std::ldexp(1, bias + fraction - 1), Kind::I32);
  Val bits = select(size < std::ldexp(1, 1 - bias), subnormal, aligned - ((kSingleBias - bias) << fraction));
  if (specials == Specials::Ieee) bits = select(size <= largest, bits, aligned & (signBit - 1));
  if (specials == Specials::LastIsNan) bits = select(isNan(x), signBit - 1, bits);
  bits = bits | (shiftRightUnsigned(bitcast(x, Kind::I32), 32 - bitsOf(dtype)) & signBit);
  return specials == Specials::NegativeZeroIsNan ? select(isNan(x), signBit, bits) : bits;
}

/// From a float32 or a float64, in one rounding.
Val roundFloat(Val x, DType dtype) {
  if (dtype == DType::F8E8M0) return decodeFloat(encodeFloat(convert(abs(x), Kind::F32), dtype), dtype);
  const bool isSingle = x.kind() == Kind::F32;
  if (isSingle && hasInstructions(x, dtype)) return widenHalf(narrowToHalf(x));
  const Val bits = bitcast(x, isSingle ? Kind::I32 : Kind::I64);
  if (dtype == DType::BF16 && isSingle) {
    const auto narrow = x.code().narrowToBrainFloat;
    if (const Val narrowed = narrow != nullptr ? narrow(x) : Val(); narrowed.exists()) return decode(narrowed, dtype);
    return bitcast(select(isNan(x), bits | 0x400000, bits + 0x7fff + ((bits >> 16) & 1)) & ~0xffff, Kind::F32);
  }
  // Adding a number whose last place is the dtype's lets the hardware round.
  const auto [fraction, bias, specials, largest] = narrowFormatOf(dtype);
  const Val binade = bitcast(bits & bitcast(Val(kInfinity).like(x), bits.kind()), x.kind());
  const Val shifter = min(max(binade, std::ldexp(1, 1 - bias)), std::ldexp(1, std::ilogb(largest) + 1)) *
                      std::ldexp(1, (isSingle ? kSingleFraction : 52) - fraction);
  Val size = (abs(x) + shifter) - shifter;
  const double beyond = specials == Specials::Ieee ? kInfinity : specials == Specials::None ? largest : kNan;
  size = select(size > largest, beyond, size);
  if (specials == Specials::None) size = select(isNan(x), 0, size);
  const Val result = convert(copySign(size, x), Kind::F32);
  return specials == Specials::NegativeZeroIsNan ? result + 0.0 : result;  // -0.0 + 0.0 is 0.0
}

}  // namespace

Kind memoryKindOf(DType dtype) {
  if (dtype == DType::F32 || dtype == DType::F64) return dtype == DType::F32 ? Kind::F32 : Kind::F64;
  return integerKind(bytesOf(dtype));
}

Kind registerKindOf(DType dtype) {
  return dtype == DType::Bool ? Kind::Bool : isNarrowFloat(dtype) ? Kind::F32 : memoryKindOf(dtype);
}

Val decode(Val inMemory, DType dtype) {
  if (isNarrowFloat(dtype)) return decodeFloat(convert(inMemory, Kind::I32, true), dtype);
  return fitTo(convert(inMemory, registerKindOf(dtype)), dtype);
}

Val encode(Val inRegister, DType dtype) {
  const Val bits = convert(isNarrowFloat(dtype) ? encodeFloat(inRegister, dtype) : inRegister, memoryKindOf(dtype));
  return bitsOf(dtype) < 8 ? bits & ((1 << bitsOf(dtype)) - 1) : bits;
}

Val literal(Code& code, DType dtype, uint64_t bits) {
  const Val raw = code.integer(static_cast<int64_t>(bits), integerKind(bytesOf(dtype)));
  return decode(bitcast(raw, memoryKindOf(dtype)), dtype);
}

Val fitTo(Val x, DType dtype) {
  if (isNarrowFloat(dtype)) return roundFloat(x, dtype);
  const int unused = 8 - bitsOf(dtype);
  if (unused <= 0) return x;
  return isSigned(dtype) ? (x << unused) >> unused : shiftRightUnsigned(x << unused, unused);
}

Val castElement(Val x, DType from, DType to) {
  if (isNarrowFloat(to)) {
    return roundFloat(isFloat(from) ? x : convert(x, bitsOf(from) < 32 ? Kind::F32 : Kind::F64, isUnsigned(from)), to);
  }
  const Kind kind = registerKindOf(to);
  if (isFloat(from) && bitsOf(to) < 8) {
    // ONNX leaves what is out of range open, and its reference gives 0.
    const int least = isSigned(to) ? -(1 << (bitsOf(to) - 1)) : 0;
    x = select((x > least - 1) & (x < least + (1 << bitsOf(to))), x, 0);
  }
  if (isFloat(from) && isInteger(to) && to != DType::U64) {
    // Through a wider integer, so that what is out of range wraps.
    return fitTo(convert(convert(x, bitsOf(to) < 32 || to == DType::I32 ? Kind::I32 : Kind::I64), kind), to);
  }
  return fitTo(convert(x, kind, isFloat(from) ? isUnsigned(to) : isUnsigned(from)), to);
}

}  // namespace vmx::compiler
