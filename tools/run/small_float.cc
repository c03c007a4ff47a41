#include "tools/run/small_float.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "format/error.h"

namespace vmx::tools {
namespace {

enum class Specials : uint8_t { Ieee, NanIsAllOnes, NanIsNegativeZero, None };

struct Layout {
  int mantissaBits;
  int bias;
  Specials specials;
};

Layout layoutOf(DType dtype) {
  switch (dtype) {
    case DType::F16: return {10, 15, Specials::Ieee};
    case DType::BF16: return {7, 127, Specials::Ieee};
    case DType::F8E5M2: return {2, 15, Specials::Ieee};
    case DType::F8E4M3FN: return {3, 7, Specials::NanIsAllOnes};
    case DType::F8E4M3FNUZ: return {3, 8, Specials::NanIsNegativeZero};
    case DType::F8E5M2FNUZ: return {2, 16, Specials::NanIsNegativeZero};
    case DType::F6E2M3: return {3, 1, Specials::None};
    case DType::F6E3M2: return {2, 3, Specials::None};
    case DType::F4E2M1: return {1, 1, Specials::None};
    default: throw InternalError("{} is not a small float with a sign", nameOf(dtype));
  }
}

constexpr double kNan = std::numeric_limits<double>::quiet_NaN();
constexpr int kScaleBias = 127;  // F8E8M0 is an exponent alone
constexpr uint32_t kScaleNan = 255;

uint32_t signBitOf(DType dtype) { return 1U << (bitsOf(dtype) - 1); }

/// The code of a finite magnitude, as if the exponent had no end.
int64_t roundMagnitude(Layout layout, double magnitude) {
  const int exponent = std::max(std::ilogb(magnitude), 1 - layout.bias);
  const int64_t significand = std::llrint(std::ldexp(magnitude, layout.mantissaBits - exponent));
  return (int64_t{exponent + layout.bias - 1} << layout.mantissaBits) + significand;
}

}  // namespace

double decodeSmallFloat(DType dtype, uint32_t code) {
  if (dtype == DType::F8E8M0) return code == kScaleNan ? kNan : std::ldexp(1.0, static_cast<int>(code) - kScaleBias);
  const Layout layout = layoutOf(dtype);
  const uint32_t allOnes = signBitOf(dtype) - 1;
  const uint32_t one = 1U << layout.mantissaBits;
  const uint32_t mantissa = code % one;
  const uint32_t exponent = (code & allOnes) / one;
  const double sign = (code & signBitOf(dtype)) != 0 ? -1 : 1;
  if (layout.specials == Specials::NanIsAllOnes && (code & allOnes) == allOnes) return kNan;
  if (layout.specials == Specials::NanIsNegativeZero && code == signBitOf(dtype)) return kNan;
  if (layout.specials == Specials::Ieee && exponent == allOnes / one) return mantissa == 0 ? sign * HUGE_VAL : kNan;
  return sign * std::ldexp(exponent == 0 ? mantissa : one + mantissa,
                           static_cast<int>(std::max(exponent, 1U)) - layout.bias - layout.mantissaBits);
}

std::optional<uint32_t> encodeSmallFloat(DType dtype, double value) {
  if (dtype == DType::F8E8M0) {
    const double code = std::isnan(value) ? kScaleNan : std::rint(std::log2(value)) + kScaleBias;
    return std::isnan(value) || (code >= 0 && code < kScaleNan) ? std::optional<uint32_t>(code) : std::nullopt;
  }
  const Layout layout = layoutOf(dtype);
  const uint32_t signBit = signBitOf(dtype);
  const bool hasOneZero = layout.specials == Specials::NanIsNegativeZero;
  if (std::isnan(value)) {
    return layout.specials == Specials::None ? std::nullopt : std::optional(hasOneZero ? signBit : signBit - 1);
  }
  const int64_t magnitude =
      std::isinf(value) ? signBit - (1U << layout.mantissaBits) : roundMagnitude(layout, std::abs(value));
  if (magnitude >= signBit) return std::nullopt;
  const bool isNegative = std::signbit(value) && (magnitude != 0 || !hasOneZero);
  const auto code = static_cast<uint32_t>(magnitude) | (isNegative ? signBit : 0);
  return std::isfinite(decodeSmallFloat(dtype, code)) == std::isfinite(value) ? std::optional(code) : std::nullopt;
}

}  // namespace vmx::tools
