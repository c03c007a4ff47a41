// x^y is exp(y * log x), worked out with more bits than the result has, so that a result which the type can hold comes
// out exactly. float32 goes through float64, and float64 through pairs of float64 (Dekker, 1971).

#include <cmath>
#include <limits>
#include <numbers>
#include <vector>

#include "compiler/codegen/math.h"

namespace vmx::compiler::math {
namespace {

/// The number high + low, where `high` is that number rounded.
struct Pair {
  Val high;
  Val low;
};

Pair exactSum(Val a, Val b) {
  const Val sum = a + b;
  const Val fromB = sum - a;
  return {sum, (a - (sum - fromB)) + (b - fromB)};
}

/// It splits the factors into halves, because not every target has a fused multiply-add.
Pair exactProduct(Val a, Val b) {
  const auto halves = [](Val x) {
    const Val scaled = x * (0x1p27 + 1);
    const Val high = scaled - (scaled - x);
    return Pair{high, x - high};
  };
  const Pair x = halves(a);
  const Pair y = halves(b);
  const Val product = a * b;
  return {product, ((x.high * y.high - product) + x.high * y.low + x.low * y.high) + x.low * y.low};
}

Pair plus(const Pair& a, const Pair& b) {
  const Pair sum = exactSum(a.high, b.high);
  return exactSum(sum.high, sum.low + (a.low + b.low));
}

Pair times(const Pair& a, const Pair& b) {
  const Pair product = exactProduct(a.high, b.high);
  return exactSum(product.high, product.low + (a.high * b.low + a.low * b.high));
}

Pair pairOf(Val x) { return {x, Val(0).like(x)}; }

Pair constantPair(long double number, Val like) {
  const auto high = static_cast<double>(number);
  return {Val(high).like(like), Val(static_cast<double>(number - high)).like(like)};
}

/// For a positive, finite x.
Pair preciseLog(Val x) {
  const auto [fraction, exponent] = splitNearOne(x);
  // log m = 2 atanh s = 2 s + 2 s^3 / 3 + ..., with s = (m - 1) / (m + 1).
  const Pair divisor = exactSum(fraction, Val(1).like(x));
  const Val quotient = (fraction - 1) / divisor.high;
  const Pair rest = plus(pairOf(fraction - 1), times(pairOf(-quotient), divisor));
  const Pair s = {quotient, rest.high / divisor.high};
  const Pair square = times(s, s);

  std::vector<double> smallTerms;
  for (int odd = 7; odd <= 27; odd += 2) smallTerms.push_back(2.0 / odd);
  Pair series = pairOf(polynomial(square.high, smallTerms));
  for (const int odd : {5, 3, 1}) series = plus(constantPair(2.0L / odd, x), times(series, square));
  return plus(times(pairOf(exponent), constantPair(std::numbers::ln2_v<long double>, x)), times(series, s));
}

Val preciseExp(const Pair& x) {
  const Val exponent = roundToEven(x.high * std::numbers::log2e);
  const Pair r = plus(x, times(pairOf(-exponent), constantPair(std::numbers::ln2_v<long double>, x.high)));

  std::vector<double> smallTerms = {1.0 / 6};
  for (int k = 4; k <= 15; ++k) smallTerms.push_back(smallTerms.back() / k);
  Pair series = pairOf(polynomial(r.high, smallTerms));
  for (const double term : {0.5, 1.0, 1.0}) series = plus(constantPair(term, x.high), times(series, r));
  return timesPowerOfTwo(series.high, convert(convert(exponent, Kind::I32), Kind::I64));
}

/// For x >= 0.
Val powerOfSize(Val x, Val y) {
  const Val logarithm = convert(y, Kind::F64) * log(convert(x, Kind::F64));
  if (x.kind() == Kind::F32) return convert(exp(logarithm), Kind::F32);
  constexpr double kBeyondAllResults = 750;
  const Val extreme = select(logarithm < 0, 0, logarithm * std::numeric_limits<double>::infinity());
  return select(abs(logarithm) < kBeyondAllResults, preciseExp(times(pairOf(y), preciseLog(x))), extreme);
}

}  // namespace

Val pow(Val x, Val y) {
  constexpr double kInfinite = std::numeric_limits<double>::infinity();
  const Val size = powerOfSize(abs(x), y);
  const Val isWhole = equal(floor(y), y);
  const Val isOdd = isWhole & ~equal(floor(y * 0.5), y * 0.5);
  const Val isComplex = (x < 0) & (x > -kInfinite) & ~isWhole;
  const Val result =
      select(isComplex, std::numeric_limits<double>::quiet_NaN(), select(isOdd, copySign(size, x), size));
  // The pairs would overflow on a huge y, which is always even.
  return select(equal(y, 0) | equal(x, 1) | (equal(x, -1) & (abs(y) >= 0x1p53)), 1, result);
}

}  // namespace vmx::compiler::math
