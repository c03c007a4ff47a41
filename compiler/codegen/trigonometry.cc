// Sine and its kin. They work in float64, on an angle that is reduced exactly however large it is.

#include <array>
#include <cmath>
#include <numbers>
#include <vector>

#include "compiler/codegen/math.h"

namespace vmx::compiler::math {
namespace {

constexpr double kHalfPi = std::numbers::pi / 2;

/// quadrant * pi / 2 + rest, with a whole quadrant and |rest| <= pi / 4
struct Angle {
  Val quadrant;
  Val rest;
};

/// Below this, the product of a quadrant and 33 bits of pi is exact.
constexpr double kModerate = 0x1p20;

Angle reduceModerate(Val x) {
  static constexpr std::array kHalfPiParts = {0x1.921fb544p0, 0x1.0b4611a6p-34, 0x1.3198a2ep-69,
                                              0x1.b839a252049c1p-104};
  const Val quadrant = roundToEven(x * (1 / kHalfPi));
  for (const double part : kHalfPiParts) x = fma(quadrant, -part, x);
  return {quadrant, x};
}

/// Multiplies each half of x by each digit of 2 / pi, which is exact, and adds the products up without whole turns.
Angle reduceLarge(Val x, bool isSingle) {
  static constexpr std::array kDigits = {
      0xA2F983, 0x6E4E44, 0x1529FC, 0x2757D1, 0xF534DD, 0xC0DB62, 0x95993C, 0x439041, 0xFE5163, 0xABDEBB, 0xC561B7,
      0x246E3A, 0x424DD2, 0xE00649, 0x2EEA09, 0xD1921C, 0xFE1DEB, 0x1CB129, 0xA73EE8, 0x8235F5, 0x2EBB44, 0x84E99C,
      0x7026B4, 0x5F7E41, 0x3991D6, 0x398353, 0x39F49C, 0x845F8B, 0xBDF928, 0x3B1FF8, 0x97FFDE, 0x05980F, 0xEF2F11,
      0x8B5A0A, 0x6D1F6D, 0x367ECF, 0x27CB09, 0xB74F46, 0x3F669E, 0x5FEA2D, 0x7527BA, 0xC7EBE5, 0xF17B3D, 0x0739F7,
      0x8A5292, 0xEA6BFB, 0x5FB11F, 0x8D5D08, 0x560330, 0x46FC7B};  // in base 2^24
  const int count = isSingle ? 11 : static_cast<int>(kDigits.size());
  Code& code = x.code();
  const Val table = code.stack(int64_t{4} * count);
  for (int k = 0; k < count; ++k) store(advance(table, k, Kind::I32), code.integer(kDigits[k], Kind::I32));

  const Val upper = bitcast(bitcast(x, Kind::I64) & -(int64_t{1} << 27), Kind::F64);
  std::vector halves = {Variable(upper)};
  if (!isSingle) halves.emplace_back(x - upper);
  const Val zero = splat(code.real(0, Kind::F64), x.lanes());
  const Variable quadrant(zero);
  const Variable high(zero);
  const Variable low(zero);
  code.loop(count, [&](Val k) {
    const Val digit = convert(load(advance(table, k, Kind::I32), Kind::I32), Kind::F64);
    for (const Variable& half : halves) {
      half.set(half.get() * 0x1p-24);
      const Val product = half.get() * digit;
      const Val term = fma(roundToEven(product * 0.25), -4, product);
      const Val sum = high.get() + term;
      const Val added = sum - high.get();
      low.set(low.get() + ((high.get() - (sum - added)) + (term - added)));  // what rounding took from the sum
      const Val whole = roundToEven(sum);
      quadrant.set(quadrant.get() + whole);
      high.set(sum - whole);
    }
  });
  return {quadrant.get(), (high.get() + low.get()) * kHalfPi};
}

struct SineAndCosine {
  Val sine;
  Val cosine;
};

SineAndCosine sineAndCosine(Val narrow) {
  const bool isSingle = narrow.kind() == Kind::F32;
  const Val x = convert(narrow, Kind::F64);
  const Angle moderate = reduceModerate(x);
  const Variable quadrant(moderate.quadrant);
  const Variable rest(moderate.rest);
  const Val isLarge = abs(x) >= kModerate;
  x.code().when(anyLane(isLarge), [&] {
    const Angle large = reduceLarge(x, isSingle);
    quadrant.set(select(isLarge, large.quadrant, moderate.quadrant));
    rest.set(select(isLarge, large.rest, moderate.rest));
  });

  std::vector<double> sineTerms = {1};
  std::vector<double> cosineTerms = {1};
  for (int k = 2; k <= (isSingle ? 10 : 18); k += 2) {
    cosineTerms.push_back(-sineTerms.back() / k);
    sineTerms.push_back(cosineTerms.back() / (k + 1));
  }
  const Val square = rest.get() * rest.get();
  const Val sine = select(equal(x, 0), x, rest.get() * polynomial(square, sineTerms));
  const Val cosine = polynomial(square, cosineTerms);
  const Val turns = convert(quadrant.get(), Kind::I32);
  auto turned = [&](Val by) {
    const Val size = select(equal(by & 1, 0), sine, cosine);
    return select(equal(by & 2, 0), size, -size);
  };
  return {turned(turns), turned(turns + 1)};
}

}  // namespace

Val sin(Val x) { return convert(sineAndCosine(x).sine, x.kind()); }
Val cos(Val x) { return convert(sineAndCosine(x).cosine, x.kind()); }

Val tan(Val x) {
  const auto [sine, cosine] = sineAndCosine(x);
  return convert(sine / cosine, x.kind());
}

Val atan(Val x) {
  // Turned back by 0, 45 or 90 degrees, the angle is within 22.5 degrees of 0, where the series is short.
  const Val size = abs(x);
  const Val isLow = size < std::numbers::sqrt2 - 1;
  const Val isHigh = size > std::numbers::sqrt2 + 1;
  const Val top = select(isLow, size, select(isHigh, -1, size - 1));
  const Val t = top / select(isLow, 1, select(isHigh, size, size + 1));
  std::vector<double> terms(x.kind() == Kind::F32 ? 9 : 21);
  for (int k = 0; k < std::ssize(terms); ++k) terms[k] = (k % 2 == 0 ? 1.0 : -1.0) / (2 * k + 1);
  const Val turn = select(isLow, 0, select(isHigh, Val(kHalfPi).like(x), kHalfPi / 2));
  return copySign(fma(t, polynomial(t * t, terms), turn), x);
}

}  // namespace vmx::compiler::math
