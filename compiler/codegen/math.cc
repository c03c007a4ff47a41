// The float32 coefficients are minimax fits for relative error. float64 uses series.

#include "compiler/codegen/math.h"

#include <array>
#include <cmath>
#include <limits>
#include <numbers>
#include <vector>

#include "format/error.h"

namespace vmx::compiler::math {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();
constexpr double kNan = std::numeric_limits<double>::quiet_NaN();

// ln 2 in two parts; the first has so few bits that its product with an exponent is exact.
constexpr double kLn2High = 0x1.62e4p-1;
constexpr double kLn2Low = 1.4286068203094172321e-6;

struct Format {
  Kind bits;
  int fractionBits;
  int bias;
};

Format formatOf(Val x) { return x.kind() == Kind::F32 ? Format{Kind::I32, 23, 127} : Format{Kind::I64, 52, 1023}; }

Val clampKeepingNan(Val x, double low, double high) { return min(high, max(low, x)); }

/// e^x = fraction * 2^exponent
struct Exponential {
  Val fraction;
  Val realExponent;
  Val exponent;  // an integer in the low bits; the high ones are not clear

  /// None unless the target has an instruction for it.
  Val scaledAtOnce() const {
    const auto scale = fraction.code().scaleByPowerOfTwo;
    return scale != nullptr ? scale(fraction, realExponent) : Val();
  }
};

Exponential splitExponential(Val x) {
  const Format format = formatOf(x);
  // Adding this leaves the nearest integer in the low bits of the sum.
  const double shifter = std::ldexp(1.5, format.fractionBits);
  const Val shifted = fma(x, std::numbers::log2e, shifter);
  const Val n = shifted - shifter;
  const Val rest = fma(n, -kLn2Low, fma(n, -kLn2High, x));
  std::vector<double> terms = {1, 1, 0.499999934, 0.166665206, 0.0416683879, 0.00836871545, 0.00138146021};
  if (x.kind() == Kind::F64) {
    terms = {1};
    for (int k = 1; k <= 13; ++k) terms.push_back(terms.back() / k);
  }
  return {polynomial(rest, terms), n, bitcast(shifted, format.bits)};
}

Val powerOfTwo(Val exponent, Val like) {
  const Format format = formatOf(like);
  return bitcast((exponent + format.bias) << format.fractionBits, like.kind());
}

Val oddRational(Val x, std::span<const double> numerator, std::span<const double> denominator) {
  const Val square = x * x;
  const Val top = x * polynomial(square, numerator);
  return top / polynomial(square, denominator);
}

/// Exactly 1 in size from `limit` on, and never more.
Val saturating(Val x, double limit, std::span<const double> numerator, std::span<const double> denominator) {
  const Val size = abs(x);
  return copySign(select(size >= limit, 1, min(1, oddRational(size, numerator, denominator))), x);
}

Val tanh64(Val x) {
  // Near 0, e^2x - 1 would cancel; Lambert's continued fraction does not.
  const Val square = x * x;
  Val tail = x.code().real(21, Kind::F64);
  for (int odd = 19; odd >= 1; odd -= 2) tail = odd + square / tail;
  return select(abs(x) < 1, x / tail, copySign(1 - 2 / (exp(2 * abs(x)) + 1), x));
}

Val erf64(Val x) {
  // erf x = 2 / sqrt(pi) * e^(-x^2) * sum of x (2 x^2)^k / (2k + 1)!!, whose terms are all of one sign.
  const Val within = clampKeepingNan(x, -6, 6);
  const Val square = within * within;
  const Variable total(splat(x.code().real(1, Kind::F64), x.lanes()));
  constexpr int kTerms = 110;
  x.code().loop(
      kTerms, [&](Val k) { total.set(fma(total.get(), square * (2 / convert(2 * (kTerms - k) + 1, Kind::F64)), 1)); });
  const Val result = 2 * std::numbers::inv_sqrtpi * within * exp(-square) * total.get();
  return select(abs(x) >= 6, copySign(1, x), clampKeepingNan(result, -1, 1));
}

}  // namespace

Val polynomial(Val x, std::span<const double> coefficients) {
  Val total = Val(coefficients.back()).like(x);
  for (size_t k = coefficients.size() - 1; k-- > 0;) total = fma(total, x, coefficients[k]);
  return total;
}

Scaled splitNearOne(Val x) {
  const Format format = formatOf(x);
  const Val isSubnormal = x < std::ldexp(1, 1 - format.bias);
  const Val bits = bitcast(select(isSubnormal, x * std::ldexp(1, format.fractionBits), x), format.bits);
  const Val exponent = (bits - bitcast(Val(std::numbers::sqrt2 / 2).like(x), format.bits)) >> format.fractionBits;
  return {bitcast(bits - (exponent << format.fractionBits), x.kind()),
          convert(convert(exponent, Kind::I32), x.kind()) - select(isSubnormal, Val(format.fractionBits).like(x), 0)};
}

Val timesPowerOfTwo(Val x, Val exponent) {
  // Two steps reach the subnormal numbers and infinity.
  const Val half = exponent >> 1;
  const Val partly = x * powerOfTwo(half, x);
  return partly * powerOfTwo(exponent - half, x);
}

Val exp(Val x) {
  const Format format = formatOf(x);
  const double limit = x.kind() == Kind::F32 ? 110 : 750;
  const Exponential parts = splitExponential(clampKeepingNan(x, -limit, limit));
  if (const Val result = parts.scaledAtOnce(); result.exists()) return result;
  const int unused = bytesOf(format.bits) * 8 - 16;
  return timesPowerOfTwo(parts.fraction, (parts.exponent << unused) >> unused);
}

Val expBelowOne(Val x) {
  const Exponential parts = splitExponential(x);
  return select(x < (x.kind() == Kind::F32 ? -86.5 : -707.0), 0, parts.fraction * powerOfTwo(parts.exponent, x));
}

Val log(Val x) {
  // log m = 2 atanh((m - 1) / (m + 1))
  const auto [m, e] = splitNearOne(x);
  const Val f = m - 1;
  const Val s = f / (f + 2);
  std::vector<double> terms;
  for (int k = 1; k <= (x.kind() == Kind::F32 ? 5 : 11); ++k) terms.push_back(2.0 / (2 * k + 1));
  const Val square = s * s;
  const Val logM = fma(s, square * polynomial(square, terms) - f, f);
  const Val result = fma(e, kLn2High, fma(e, kLn2Low, logM));
  return select(x > 0, select(x < kInfinity, result, x), select(equal(x, 0), Val(-kInfinity).like(x), kNan));
}

Val expm1(Val x) {
  std::vector<double> terms = {1};
  for (int k = 2; k <= (x.kind() == Kind::F32 ? 11 : 19); ++k) terms.push_back(terms.back() / k);
  const Val nearZero = x * polynomial(x, terms);
  return select(abs(x) < 0.7, nearZero, exp(x) - 1);
}

Val log1p(Val x) {
  // The quotient makes up for the rounding of the sum.
  const Val sum = 1 + x;
  const Val result = log(sum) * (x / (sum - 1));
  return select(equal(sum, 1) | equal(x, kInfinity), x, select(x < -1, kNan, result));
}

Val remainder(Val x, Val y) {
  // Long division in binary, in which every subtraction is exact.
  const Val isFinite = abs(x) < kInfinity;
  const Val divides = isFinite & (abs(y) > 0) & (abs(y) < kInfinity);
  const Val divisor = select(divides, abs(y), 1);
  const Variable rest(select(divides, abs(x), 0));
  const Variable multiple(divisor);
  auto canDouble = [&] { return multiple.get() * 2 <= rest.get(); };
  x.code().loopWhile([&] { return anyLane(canDouble()); },
                     [&] { multiple.set(select(canDouble(), multiple.get() * 2, multiple.get())); });
  x.code().loopWhile([&] { return anyLane(rest.get() >= divisor); },
                     [&] {
                       rest.set(select(rest.get() >= multiple.get(), rest.get() - multiple.get(), rest.get()));
                       multiple.set(max(multiple.get() * 0.5, divisor));
                     });
  return select(divides, copySign(rest.get(), x), select(isFinite & equal(abs(y), kInfinity), x, kNan));
}

Val tanh(Val x) {
  if (x.kind() == Kind::F64) return tanh64(x);
  static constexpr std::array kNumerator = {1.0, 0.133810264, 0.00349558903, 2.06090963e-05, 1.33546789e-08};
  static constexpr std::array kDenominator = {1.0, 0.46714342, 0.0258769857, 0.000328563626, 7.77656587e-07};
  return saturating(x, 9, kNumerator, kDenominator);
}

Val erf(Val x) {
  if (x.kind() == Kind::F64) return erf64(x);
  static constexpr std::array kNumerator = {1.12837915,    0.189667626,    0.0526681908,
                                            0.00373838106, 0.000285063092, 2.0664685e-06};
  static constexpr std::array kDenominator = {1.0,         0.501421338,   0.113819291,
                                              0.014914347, 0.00115738486, 3.82700182e-05};
  return saturating(x, 3.9, kNumerator, kDenominator);
}

Val gelu(Val x) {
  const Val half = x * 0.5;
  return fma(half, erf(x * (std::numbers::sqrt2 / 2)), half);
}

}  // namespace vmx::compiler::math
