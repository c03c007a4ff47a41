#include "compiler/shape/scope.h"

#include <algorithm>
#include <array>

#include "compiler/shape/hash.h"
#include "compiler/shape/proof.h"

namespace vmx::compiler {
namespace {

constexpr int kMaxDepth = 256;
constexpr int kPositions = std::numeric_limits<IndexSet>::digits;

}  // namespace

size_t ShapeScope::NodeHash::operator()(const DimNode& node) const {
  size_t hash = static_cast<size_t>(node.kind) * 64 + node.number;
  for (const Dim operand : node.operands) mixInto(hash, operand.hash());
  for (const Term& term : node.terms) {
    mixInto(hash, term.coefficient);
    for (const DimNode* factor : term.factors) mixInto(hash, factor->id);
  }
  return hash;
}

bool ShapeScope::NodeEqual::operator()(const DimNode& a, const DimNode& b) const {
  return a.kind == b.kind && a.number == b.number && a.operands == b.operands && a.terms == b.terms;
}

Dim ShapeScope::intern(DimNode node) {
  node.scope = this;
  node.id = static_cast<uint32_t>(nodes_.size());
  node.indices = node.kind == DimKind::Index ? indexBit(node.number) : indicesOf(node.operands);
  for (const Term& term : node.terms) {
    for (const DimNode* factor : term.factors) {
      node.indices |= factor->indices;
      node.depth = std::max(node.depth, factor->depth);
    }
  }
  for (const Dim operand : node.operands) {
    if (!operand.isConstant()) node.depth = std::max(node.depth, operand.node()->depth + 1);
  }
  if (node.depth > kMaxDepth)
    throw UserError(ErrorKind::Unsupported, "a size expression is nested more than {} deep", kMaxDepth);
  return Dim(*nodes_.insert(std::move(node)).first);
}

Dim internAtom(DimKind kind, std::vector<Dim> operands) {
  const auto symbolic = std::ranges::find_if_not(operands, &Dim::isConstant);
  VMX_ASSERT(symbolic != operands.end());
  ShapeScope& scope = *symbolic->node()->scope;
  return scope.intern({.kind = kind, .operands = std::move(operands)});
}

Dim ShapeScope::newSymbol(Symbol symbol) {
  const int number = static_cast<int>(symbols_.size());
  if (symbol.name.empty()) symbol.name = fmt::format("${}", number);
  symbols_.push_back(std::move(symbol));
  return intern({.kind = DimKind::Symbol, .number = number});
}

Dim ShapeScope::machineSize(MachineSize which) {
  const auto known = std::ranges::find(symbols_, std::optional(which), &Symbol::ofMachine);
  if (known != symbols_.end()) {
    return intern({.kind = DimKind::Symbol, .number = static_cast<int>(known - symbols_.begin())});
  }
  constexpr std::array kNames = {"$threads", "$lanes", "$cache", "$dot", "$streams"};
  return newSymbol({.name = kNames.at(static_cast<size_t>(which)), .range = {1, kMaxElements}, .ofMachine = which});
}

Dim ShapeScope::index(int position, Dim extent) {
  VMX_ASSERT(position < kPositions && extent.indices() == 0);
  return extent == 1 ? 0 : intern({.kind = DimKind::Index, .number = position, .operands = {extent}});
}

Index ShapeScope::indices(std::span<const Dim> shape, int first) {
  if (first + shape.size() > kPositions) {
    throw UserError(ErrorKind::Unsupported, "a tensor of rank {} is past the limit of {}", shape.size(), kMaxRank);
  }
  Index result;
  result.reserve(shape.size());
  for (const Dim extent : shape) result.push_back(index(first++, extent));
  return result;
}

bool ShapeScope::isKnownOnEntry(Dim dim) const {
  bool known = dim.indices() == 0;
  forEachAtom(dim, [&](const DimNode& atom) {
    if (atom.kind == DimKind::Symbol && !symbols_[atom.number].isInput) known = false;
  });
  return known;
}

void ShapeScope::assume(Dim condition, Message failure) {
  if (!assumed_.insert(condition).second) return;
  facts_.push_back({condition, std::move(failure)});
  learn(condition);
}

void ShapeScope::learn(Dim condition) {
  const std::span<const Dim> of = condition.operands();
  const Dim negated = isNot(condition);
  if (condition.kind() == DimKind::Min) {
    for (const Dim part : of) learn(simplify(part));
  } else if (condition.kind() == DimKind::Equal) {
    learnZero(of[0] - of[1]);
  } else if (condition.kind() == DimKind::Less) {
    learnNonNegative(of[1] - of[0] - 1);
  } else if (negated.kind() == DimKind::Less) {
    learnNonNegative(negated.operands()[0] - negated.operands()[1]);
  }
}

void ShapeScope::learnZero(Dim difference) {
  learnNonNegative(difference);
  learnNonNegative(-difference);
  // Solve for the latest symbol whose value is then plainly a size, so that no proof is lost.
  std::vector<Term> terms = termsOf(simplify(difference));
  for (auto term = terms.rbegin(); term != terms.rend(); ++term) {
    if (term->factors.size() != 1 || term->factors[0]->kind != DimKind::Symbol) continue;
    if (term->coefficient != 1 && term->coefficient != -1) continue;
    const DimNode& symbol = *term->factors[0];
    const Dim value = Dim(symbol) - sumOf(terms) * term->coefficient;
    std::vector<Dim> used;
    collectSymbols(value, used);
    if (std::ranges::find(used, Dim(symbol)) != used.end() || !provablyNonNegative(value)) continue;
    if (value.kind() == DimKind::Symbol) narrow(value.node()->number, symbols_[symbol.number].range);
    symbols_[symbol.number].equals = value;
    narrow(symbol.number, {});
    return;
  }
}

void ShapeScope::learnNonNegative(Dim dim) {
  const std::vector<Term> terms = termsOf(dim);
  if (terms.empty() || terms[0].factors.size() != 1) return;
  const DimNode& atom = *terms[0].factors[0];
  const int64_t slope = terms[0].coefficient;
  const Dim offset = dim - Dim(atom) * slope;
  if (!offset.isConstant() || atom.kind != DimKind::Symbol) return;
  if (slope > 0) {
    narrow(atom.number, {.min = (-floorDiv(offset, slope)).constant()});
  } else {
    narrow(atom.number, {.max = floorDiv(offset, -Dim(slope)).constant()});
  }
}

void ShapeScope::narrow(int symbol, Interval range) {
  Symbol& known = symbols_[symbol];
  known.range = {std::max(known.range.min, range.min), std::min(known.range.max, range.max)};
  if (known.range.min == known.range.max) known.equals = known.range.min;
  simplified_.clear();
  proofs_.clear();
  ++epoch_;
}

Dim ShapeScope::simplify(Dim dim) {
  if (epoch_ == 1 || dim.isConstant()) return dim;
  if (auto known = simplified_.find(dim); known != simplified_.end()) return known->second;
  const Dim result = substitute(dim, [&](const DimNode& leaf) -> std::optional<Dim> {
    if (leaf.kind != DimKind::Symbol) return std::nullopt;
    const std::optional<Dim>& equals = symbols_[leaf.number].equals;
    return equals ? std::optional(simplify(*equals)) : std::nullopt;
  });
  simplified_.emplace(dim, result);
  return result;
}

Shape simplify(Shape shape) {
  for (Dim& size : shape) size = simplify(size);
  return shape;
}

}  // namespace vmx::compiler
