#include "tools/run/small_float.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "format/narrow_float.h"

namespace vmx::tools {
namespace {

constexpr double kNan = std::numeric_limits<double>::quiet_NaN();
constexpr int kScaleBias = 127;  // F8E8M0 is an exponent alone
constexpr uint32_t kScaleNan = 255;

uint32_t signBitOf(DType dtype) { return 1U << (bitsOf(dtype) - 1); }

/// The code of a finite magnitude, as if the exponent had no end.
int64_t roundMagnitude(NarrowFormat format, double magnitude) {
  const int exponent = std::max(std::ilogb(magnitude), 1 - format.bias);
  const int64_t significand = std::llrint(std::ldexp(magnitude, format.fractionBits - exponent));
  return (int64_t{exponent + format.bias - 1} << format.fractionBits) + significand;
}

}  // namespace

double decodeSmallFloat(DType dtype, uint32_t code) {
  if (dtype == DType::F8E8M0) return code == kScaleNan ? kNan : std::ldexp(1.0, static_cast<int>(code) - kScaleBias);
  const NarrowFormat format = narrowFormatOf(dtype);
  const uint32_t allOnes = signBitOf(dtype) - 1;
  const uint32_t one = 1U << format.fractionBits;
  const uint32_t mantissa = code % one;
  const uint32_t exponent = (code & allOnes) / one;
  const double sign = (code & signBitOf(dtype)) != 0 ? -1 : 1;
  if (format.specials == Specials::LastIsNan && (code & allOnes) == allOnes) return kNan;
  if (format.specials == Specials::NegativeZeroIsNan && code == signBitOf(dtype)) return kNan;
  if (format.specials == Specials::Ieee && exponent == allOnes / one) return mantissa == 0 ? sign * HUGE_VAL : kNan;
  return sign * std::ldexp(exponent == 0 ? mantissa : one + mantissa,
                           static_cast<int>(std::max(exponent, 1U)) - format.bias - format.fractionBits);
}

std::optional<uint32_t> encodeSmallFloat(DType dtype, double value) {
  if (dtype == DType::F8E8M0) {
    const double code = std::isnan(value) ? kScaleNan : std::rint(std::log2(value)) + kScaleBias;
    return std::isnan(value) || (code >= 0 && code < kScaleNan) ? std::optional<uint32_t>(code) : std::nullopt;
  }
  const NarrowFormat format = narrowFormatOf(dtype);
  const uint32_t signBit = signBitOf(dtype);
  const bool hasOneZero = format.specials == Specials::NegativeZeroIsNan;
  if (std::isnan(value)) {
    return format.specials == Specials::None ? std::nullopt : std::optional(hasOneZero ? signBit : signBit - 1);
  }
  const int64_t magnitude =
      std::isinf(value) ? signBit - (1U << format.fractionBits) : roundMagnitude(format, std::abs(value));
  if (magnitude >= signBit) return std::nullopt;
  const bool isNegative = std::signbit(value) && (magnitude != 0 || !hasOneZero);
  const auto code = static_cast<uint32_t>(magnitude) | (isNegative ? signBit : 0);
  return std::isfinite(decodeSmallFloat(dtype, code)) == std::isfinite(value) ? std::optional(code) : std::nullopt;
}

}  // namespace vmx::tools
