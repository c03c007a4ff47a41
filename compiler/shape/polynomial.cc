// Sums and products: the canonical form that makes equal polynomials the same node.

#include <algorithm>

#include "compiler/shape/dim.h"
#include "compiler/shape/scope.h"

namespace vmx::compiler {
namespace {

constexpr size_t kMaxTerms = 4096;

int64_t checkedAdd(int64_t a, int64_t b) {
  int64_t result = 0;
  if (__builtin_add_overflow(a, b, &result)) throw SizeOverflow();
  return result;
}

int64_t checkedMultiply(int64_t a, int64_t b) {
  int64_t result = 0;
  if (__builtin_mul_overflow(a, b, &result)) throw SizeOverflow();
  return result;
}

/// A monomial order: by degree, then by atoms. Division relies on it surviving multiplication.
bool termComesFirst(const Term& a, const Term& b) {
  if (a.factors.size() != b.factors.size()) return a.factors.size() > b.factors.size();
  return std::ranges::lexicographical_compare(a.factors, b.factors, {}, &DimNode::id, &DimNode::id);
}

}  // namespace

std::vector<Term> termsOf(Dim dim) {
  if (dim == 0) return {};
  if (dim.isConstant()) return {{dim.constant(), {}}};
  if (dim.kind() == DimKind::Sum) return dim.node()->terms;
  return {{1, {dim.node()}}};
}

Dim sumOf(std::vector<Term> terms) {
  std::ranges::sort(terms, termComesFirst);
  std::vector<Term> merged;
  for (Term& term : terms) {
    if (!merged.empty() && merged.back().factors == term.factors) {
      merged.back().coefficient = checkedAdd(merged.back().coefficient, term.coefficient);
    } else {
      merged.push_back(std::move(term));
    }
  }
  std::erase_if(merged, [](const Term& term) { return term.coefficient == 0; });
  if (merged.empty()) return 0;
  const Term& first = merged.front();
  if (first.factors.empty()) return first.coefficient;
  if (merged.size() == 1 && first.coefficient == 1 && first.factors.size() == 1) return Dim(*first.factors[0]);
  ShapeScope& scope = *first.factors[0]->scope;
  return scope.intern({.kind = DimKind::Sum, .terms = std::move(merged)});
}

Dim operator+(Dim a, Dim b) {
  if (a.isConstant() && b.isConstant()) return checkedAdd(a.constant(), b.constant());
  if (a == 0) return b;
  if (b == 0) return a;
  std::vector<Term> terms = termsOf(a);
  std::ranges::move(termsOf(b), std::back_inserter(terms));
  return sumOf(std::move(terms));
}

Dim operator-(Dim a) { return a * -1; }
Dim operator-(Dim a, Dim b) { return a == b ? 0 : a + -b; }

Dim operator*(Dim a, Dim b) {
  if (a.isConstant() && b.isConstant()) return checkedMultiply(a.constant(), b.constant());
  if (a == 1) return b;
  if (b == 1) return a;
  const std::vector<Term> left = termsOf(a);
  const std::vector<Term> right = termsOf(b);
  if (left.size() * right.size() > kMaxTerms) {
    throw UserError(ErrorKind::Unsupported, "a size expression has more than {} terms", kMaxTerms);
  }
  std::vector<Term> terms;
  for (const Term& x : left) {
    for (const Term& y : right) {
      Term& product = terms.emplace_back();
      product.coefficient = checkedMultiply(x.coefficient, y.coefficient);
      std::ranges::merge(x.factors, y.factors, std::back_inserter(product.factors), {}, &DimNode::id, &DimNode::id);
    }
  }
  return sumOf(std::move(terms));
}

std::optional<Linear> linearIn(Dim dim, int position) {
  if (!dim.uses(position)) return Linear{dim, 0};
  std::vector<Term> base;
  std::vector<Term> stride;
  auto depends = [&](const DimNode* factor) { return Dim(*factor).uses(position); };
  for (Term& term : termsOf(dim)) {
    auto factor = std::ranges::find_if(term.factors, depends);
    if (factor == term.factors.end()) {
      base.push_back(std::move(term));
      continue;
    }
    if ((*factor)->kind != DimKind::Index) return std::nullopt;
    term.factors.erase(factor);
    if (std::ranges::any_of(term.factors, depends)) return std::nullopt;
    stride.push_back(std::move(term));
  }
  return Linear{sumOf(std::move(base)), sumOf(std::move(stride))};
}

}  // namespace vmx::compiler
