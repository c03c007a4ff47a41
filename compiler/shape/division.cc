// Floor division. Reshapes turn into divisions of indices, and these rules make most of them vanish again.

#include "compiler/shape/division.h"

#include <algorithm>
#include <numeric>

#include "compiler/shape/proof.h"
#include "compiler/shape/scope.h"

namespace vmx::compiler {
namespace {

int64_t floorQuotient(int64_t a, int64_t b) {
  if (b == -1) return (-Dim(a)).constant();
  return a / b - (a % b != 0 && (a < 0) != (b < 0) ? 1 : 0);
}

std::optional<Term> divideTerm(const Term& a, const Term& b) {
  if (b.coefficient != -1 && a.coefficient % b.coefficient != 0) return std::nullopt;
  if (!std::ranges::includes(a.factors, b.factors, {}, &DimNode::id, &DimNode::id)) return std::nullopt;
  Term quotient{floorQuotient(a.coefficient, b.coefficient), {}};
  std::ranges::set_difference(a.factors, b.factors, std::back_inserter(quotient.factors), {}, &DimNode::id,
                              &DimNode::id);
  return quotient;
}

struct Division {
  Dim quotient;
  Dim remainder;
};

/// Polynomial long division: `a = b * quotient + remainder`, with nothing promised of the remainder's value.
Division longDivision(Dim a, Dim b) {
  const Term leading = termsOf(b).front();
  Division result{0, a};
  for (;;) {
    std::vector<Term> parts;
    for (const Term& term : termsOf(result.remainder)) {
      if (auto part = divideTerm(term, leading)) parts.push_back(std::move(*part));
    }
    if (parts.empty()) return result;
    const Dim part = sumOf(std::move(parts));
    result = {result.quotient + part, result.remainder - part * b};
  }
}

bool isDigit(Dim value, Dim radix) { return provablyNonNegative(value) && provablyLess(value, radix); }

/// `(k x + y) / (k m)` is `x / m` when `0 <= y < k`.
std::optional<Dim> cancelCommonFactor(Dim a, Dim b) {
  const std::vector<Term> divisor = termsOf(b);
  for (const Term& term : termsOf(a)) {
    if (term.coefficient == Interval{}.min) continue;
    Term common = term;
    for (const Term& other : divisor) {
      Term shared{std::gcd(common.coefficient, other.coefficient), {}};
      std::ranges::set_intersection(common.factors, other.factors, std::back_inserter(shared.factors), {}, &DimNode::id,
                                    &DimNode::id);
      common = std::move(shared);
    }
    const Dim factor = sumOf({common});
    if (factor == 1 || factor == b) continue;
    const Division split = longDivision(a, factor);
    if (split.remainder == 0 || isDigit(split.remainder, factor)) {
      return floorDiv(split.quotient, longDivision(b, factor).quotient);
    }
  }
  return std::nullopt;
}

/// `(x / c + y) / b` is `(x + c y) / (c b)`, which keeps the sizes of a strided network flat.
std::optional<Dim> mergeNested(Dim a, Dim b) {
  for (const Term& term : termsOf(a)) {
    if (term.coefficient != 1 || term.factors.size() != 1 || term.factors[0]->kind != DimKind::Div) continue;
    const Dim inner(*term.factors[0]);
    const Dim rest = a - inner;
    const Dim divisor = inner.operands()[1];
    const bool small = !divisor.isConstant() || !b.isConstant() || (divisor.constant() | b.constant()) < (1 << 30);
    if (rest.isConstant() && small && provablyLess(rest == 0 ? -1 : 0, divisor)) {
      return floorDiv(inner.operands()[0] + rest * divisor, divisor * b);
    }
  }
  return std::nullopt;
}

/// Divides what long division has left, by a divisor that is not negative.
Dim divideRemainder(Dim a, Dim b) {
  if (a == 0 || isDigit(a, b)) return 0;
  if (b.isConstant()) {
    const Interval range = intervalOf(a);
    const int64_t least = floorQuotient(range.min, b.constant());
    if (least == floorQuotient(range.max, b.constant())) return least;
  }
  if (auto simpler = cancelCommonFactor(a, b)) return *simpler;
  if (auto simpler = mergeNested(a, b)) return *simpler;
  return internAtom(DimKind::Div, {a, b});
}

}  // namespace

std::optional<Dim> exactQuotient(Dim a, Dim b) {
  if (b == 0) return std::nullopt;
  const Division division = longDivision(a, b);
  return division.remainder == 0 ? std::optional(division.quotient) : std::nullopt;
}

Dim floorDiv(Dim a, Dim b) {
  if (b == 0 || a == 0) return 0;
  if (b == 1) return a;
  if (a.isConstant() && b.isConstant()) return floorQuotient(a.constant(), b.constant());
  if (b == Interval{}.min) return internAtom(DimKind::Div, {a, b});
  if (b.isConstant() && b.constant() < 0) return floorDiv(-a, -b);

  Division division = longDivision(a, b);
  if (division.remainder == 0) return division.quotient;
  if (!provablyNonNegative(b)) return internAtom(DimKind::Div, {a, b});
  if (isDigit(division.remainder, b)) return division.quotient;
  if (termsOf(b).size() > 1) return divideRemainder(a, b);
  if (const Term last = termsOf(division.remainder).back(); b.isConstant() && last.factors.empty()) {
    const int64_t whole = floorQuotient(last.coefficient, b.constant());
    division = {division.quotient + whole, division.remainder - b * whole};
  }
  return division.quotient + divideRemainder(division.remainder, b);
}

}  // namespace vmx::compiler
