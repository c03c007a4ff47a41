// Proves inequalities. Intervals settle most; the rest go by replacing one atom at a time with a symbolic bound.

#include "compiler/shape/proof.h"

#include <algorithm>

#include "compiler/shape/division.h"
#include "compiler/shape/scope.h"

namespace vmx::compiler {
namespace {

__extension__ using Wide = __int128;

/// Clamping is sound because a run fails when a size overflows.
int64_t saturate(Wide value) { return static_cast<int64_t>(std::clamp<Wide>(value, Interval{}.min, Interval{}.max)); }

Interval hull(Interval a, Interval b) { return {std::min(a.min, b.min), std::max(a.max, b.max)}; }

Interval multiply(Interval a, Interval b) {
  const auto [low, high] =
      std::minmax({Wide{a.min} * b.min, Wide{a.min} * b.max, Wide{a.max} * b.min, Wide{a.max} * b.max});
  return {saturate(low), saturate(high)};
}

Interval intervalOfSum(const DimNode& sum) {
  Wide low = 0;
  Wide high = 0;
  for (const Term& term : sum.terms) {
    Interval product{term.coefficient, term.coefficient};
    for (const DimNode* factor : term.factors) product = multiply(product, intervalOf(Dim(*factor)));
    low += product.min;
    high += product.max;
  }
  return {saturate(low), saturate(high)};
}

Interval intervalOfQuotient(Interval a, Interval b) {
  if (b.min < 0) return {};
  if (b.min == 0) return hull(a, {0, 0});
  auto quotient = [](int64_t x, int64_t y) { return floorDiv(x, y).constant(); };
  return {std::min(quotient(a.min, b.min), quotient(a.min, b.max)),
          std::max(quotient(a.max, b.min), quotient(a.max, b.max))};
}

Interval computeInterval(const DimNode& node) {
  std::vector<Interval> of;
  of.reserve(node.operands.size());
  for (const Dim operand : node.operands) of.push_back(intervalOf(operand));
  switch (node.kind) {
    case DimKind::Sum: return intervalOfSum(node);
    case DimKind::Symbol: return node.scope->symbols()[node.number].range;
    case DimKind::Index: return {0, std::max<int64_t>(of[0].max, 1) - 1};
    case DimKind::Div: return intervalOfQuotient(of[0], of[1]);
    case DimKind::Min: return {std::min(of[0].min, of[1].min), std::min(of[0].max, of[1].max)};
    case DimKind::Max: return {std::max(of[0].min, of[1].min), std::max(of[0].max, of[1].max)};
    case DimKind::Select: return hull(of[1], of[2]);
    case DimKind::Broadcast:
      for (const Interval operand : of) of[0] = hull(of[0], operand);
      return of[0];
    default: return {0, 1};
  }
}

class Prover {
 public:
  bool nonNegative(Dim dim) {
    const Interval range = intervalOf(dim);
    if (range.min >= 0) return true;
    if (range.max < 0) return false;
    budget_ -= 1 + static_cast<int>(dim.node()->terms.size()) / kTermsForOneStep;
    if (budget_ < 0) return false;
    for (const DimNode* atom : outerAtoms(dim)) {
      if (auto linear = linearInAtom(dim, *atom); linear && eliminate(*atom, linear->stride, linear->base)) return true;
    }
    return false;
  }

 private:
  /// The atoms worth replacing, newest first: an atom is newer than those inside it.
  static std::vector<const DimNode*> outerAtoms(Dim dim) {
    std::vector<const DimNode*> atoms;
    for (const Term& term : termsOf(dim)) atoms.insert(atoms.end(), term.factors.begin(), term.factors.end());
    std::ranges::sort(atoms, std::greater(), [](const DimNode* atom) {
      return std::tuple(atom->indices != 0, atom->kind != DimKind::Symbol, atom->id);
    });
    atoms.erase(std::unique(atoms.begin(), atoms.end()), atoms.end());
    if (atoms.size() > 2) atoms.resize(2);
    return atoms;
  }

  static std::optional<Linear> linearInAtom(Dim dim, const DimNode& atom) {
    std::vector<Term> base;
    std::vector<Term> stride;
    for (Term& term : termsOf(dim)) {
      const size_t degree = std::erase(term.factors, &atom);
      if (degree > 1) return std::nullopt;
      (degree == 1 ? stride : base).push_back(std::move(term));
    }
    return Linear{sumOf(std::move(base)), sumOf(std::move(stride))};
  }

  /// Proves `factor * atom + rest >= 0`.
  bool eliminate(const DimNode& atom, Dim factor, Dim rest) {
    const bool rising = nonNegative(factor);
    if (!rising && !nonNegative(-factor)) return false;
    auto holdsAt = [&](Dim bound) { return nonNegative(factor * bound + rest); };
    const std::span<const Dim> operands = atom.operands;
    switch (atom.kind) {
      case DimKind::Index: return holdsAt(rising ? 0 : operands[0] - 1);
      case DimKind::Min:
      case DimKind::Max:
        return rising == (atom.kind == DimKind::Max) ? std::ranges::any_of(operands, holdsAt)
                                                     : std::ranges::all_of(operands, holdsAt);
      case DimKind::Select: return std::ranges::all_of(operands.subspan(1), holdsAt);
      case DimKind::Broadcast: return std::ranges::all_of(operands, holdsAt);
      case DimKind::Div:
        if (eliminateQuotient(operands[0], operands[1], factor, rest, rising)) return true;
        [[fallthrough]];
      default: {
        const Interval range = intervalOf(Dim(atom));
        const int64_t bound = rising ? range.min : range.max;
        return bound > -kLargestUsefulBound && bound < kLargestUsefulBound && holdsAt(bound);
      }
    }
  }

  /// Uses `a - b < b * (a / b) <= a`. An index is only ever divided by an extent, which is positive inside its loop.
  bool eliminateQuotient(Dim a, Dim b, Dim factor, Dim rest, bool rising) {
    if (intervalOf(b).min < (a.indices() != 0 ? 0 : 1)) return false;
    const Dim bound = rising ? a - b + 1 : a;
    if (auto multiple = exactQuotient(factor, b)) return nonNegative(*multiple * bound + rest);
    return nonNegative(factor * bound + rest * b + b - 1);
  }

  static constexpr int64_t kLargestUsefulBound = int64_t{1} << 32;
  /// A step takes time in proportion to the length of its sum.
  static constexpr int kTermsForOneStep = 16;
  int budget_ = 48;
};

bool provablyApart(Dim a, Dim b, int64_t gap) {
  const Interval low = intervalOf(a);
  const Interval high = intervalOf(b);
  if (Wide{low.max} + gap <= high.min) return true;
  if (Wide{low.min} + gap > high.max) return false;
  try {
    const Dim excess = b - a - gap;
    if (excess.isConstant()) return excess.constant() >= 0;
    const auto [proof, isNew] = excess.node()->scope->proofs().try_emplace(excess, false);
    bool& holds = proof->second;  // a rehash keeps references, and not iterators
    if (isNew) holds = Prover().nonNegative(excess);
    return holds;
  } catch (const UserError&) {  // the proof's own arithmetic grew too large
    return false;
  }
}

}  // namespace

Interval intervalOf(Dim dim) {
  if (dim.isConstant()) return {dim.constant(), dim.constant()};
  const DimNode& node = *dim.node();
  if (node.intervalEpoch != node.scope->epoch()) {
    node.interval = computeInterval(node);
    node.intervalEpoch = node.scope->epoch();
  }
  return node.interval;
}

bool cannotOverflow(Dim dim) {
  const auto isInside = [](Wide low, Wide high) { return low > Interval{}.min && high < Interval{}.max; };
  Wide low = 0;
  Wide high = 0;
  for (const Term& term : termsOf(dim)) {
    Interval product{term.coefficient, term.coefficient};
    for (const DimNode* factor : term.factors) {
      product = multiply(product, intervalOf(Dim(*factor)));
      if (!isInside(product.min, product.max)) return false;
    }
    low += std::min<int64_t>(product.min, 0);
    high += std::max<int64_t>(product.max, 0);
  }
  return isInside(low, high);
}

bool provablyNonNegative(Dim dim) { return provablyApart(0, dim, 0); }
bool provablyAtMost(Dim a, Dim b) { return provablyApart(a, b, 0); }
bool provablyLess(Dim a, Dim b) { return provablyApart(a, b, 1); }
bool provablyEqual(Dim a, Dim b) { return a == b || simplify(a) == simplify(b); }

}  // namespace vmx::compiler
