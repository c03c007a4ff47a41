// The atoms that compare and choose. Each decides at once what can be proved.

#include <algorithm>

#include "compiler/shape/proof.h"
#include "compiler/shape/scope.h"

namespace vmx::compiler {
namespace {

bool comesFirst(Dim a, Dim b) {
  if (a.isConstant() || b.isConstant()) return !a.isConstant() && b.isConstant();
  return a.node()->id < b.node()->id;
}

Dim commutative(DimKind kind, Dim a, Dim b) {
  return comesFirst(b, a) ? internAtom(kind, {b, a}) : internAtom(kind, {a, b});
}

Dim extreme(DimKind kind, Dim a, Dim b) {
  auto beats = [&](Dim x, Dim y) { return kind == DimKind::Min ? provablyAtMost(x, y) : provablyAtMost(y, x); };
  if (a == b || beats(a, b)) return a;
  if (beats(b, a)) return b;
  for (const auto& [nested, other] : {std::pair(a, b), std::pair(b, a)}) {
    if (nested.kind() != kind) continue;
    if (beats(other, nested.operands()[0])) return extreme(kind, nested.operands()[1], other);
    if (beats(other, nested.operands()[1])) return extreme(kind, nested.operands()[0], other);
  }
  return commutative(kind, a, b);
}

}  // namespace

Dim min(Dim a, Dim b) { return extreme(DimKind::Min, a, b); }
Dim max(Dim a, Dim b) { return extreme(DimKind::Max, a, b); }

Dim isLess(Dim a, Dim b) {
  if (provablyLess(a, b)) return 1;
  if (provablyAtMost(b, a)) return 0;
  return internAtom(DimKind::Less, {a, b});
}

Dim isEqual(Dim a, Dim b) {
  if (a == b) return 1;
  if (provablyLess(a, b) || provablyLess(b, a)) return 0;
  if (provablyAtMost(a, b) && provablyAtMost(b, a)) return 1;
  if (a.isConstant()) std::swap(a, b);
  if (const Interval range = intervalOf(a); range.min == 0 && range.max == 1 && b.isConstant()) {
    return b == 1 ? a : isNot(a);
  }
  return commutative(DimKind::Equal, a, b);
}

Dim select(Dim condition, Dim a, Dim b) {
  if (condition.isConstant()) return condition == 0 ? b : a;
  if (a == b) return a;
  if (a == 1 && b == 0) return condition;
  if (a == 0 && b == 1) return isNot(condition);
  if (condition.kind() == DimKind::Equal && std::ranges::is_permutation(condition.operands(), std::array{a, b})) {
    return b;
  }
  return internAtom(DimKind::Select, {condition, a, b});
}

Dim broadcastOf(Dim a, Dim b) {
  std::vector<Dim> sizes;
  for (const Dim side : {a, b}) {
    for (const Dim size : side.kind() == DimKind::Broadcast ? side.operands() : std::span(&side, 1)) {
      if (size == 1) continue;
      if (isEqual(size, 1) == 0) return size;
      if (std::ranges::find(sizes, size) == sizes.end()) sizes.push_back(size);
    }
  }
  if (sizes.size() <= 1) return sizes.empty() ? 1 : sizes[0];
  std::ranges::sort(sizes, comesFirst);
  return internAtom(DimKind::Broadcast, std::move(sizes));
}

}  // namespace vmx::compiler
