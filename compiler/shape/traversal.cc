// Walks over expressions: substitution, searches and printing.

#include <algorithm>
#include <unordered_map>
#include <unordered_set>

#include "compiler/shape/dim.h"
#include "compiler/shape/scope.h"

namespace vmx::compiler {
namespace {

using Replace = std::function<std::optional<Dim>(const DimNode&)>;

class Substitution {
 public:
  /// With `only` not 0, parts that use none of those loop variables are left as they are.
  Substitution(const Replace& replace, IndexSet only) : replace_(replace), only_(only) {}

  void fix(Dim dim, Dim result) { done_[dim] = result; }

  Dim operator()(Dim dim) {
    if (dim.isConstant() || (only_ != 0 && (dim.indices() & only_) == 0)) return dim;
    if (auto known = done_.find(dim); known != done_.end()) return known->second;
    const Dim result = rebuild(*dim.node());
    done_.emplace(dim, result);
    return result;
  }

 private:
  Dim rebuild(const DimNode& node) {
    if (node.kind == DimKind::Symbol || node.kind == DimKind::Index) {
      if (auto replacement = replace_(node)) return *replacement;
    }
    std::vector<Dim> of;
    of.reserve(node.operands.size());
    for (const Dim operand : node.operands) of.push_back((*this)(operand));
    switch (node.kind) {
      case DimKind::Sum: return rebuildSum(node);
      case DimKind::Index: return node.scope->index(node.number, of[0]);
      case DimKind::Div: return floorDiv(of[0], of[1]);
      case DimKind::Min: return min(of[0], of[1]);
      case DimKind::Max: return max(of[0], of[1]);
      case DimKind::Less: return isLess(of[0], of[1]);
      case DimKind::Equal: return isEqual(of[0], of[1]);
      case DimKind::Select: return select(of[0], of[1], of[2]);
      case DimKind::Broadcast:
        for (const Dim operand : std::span(of).subspan(1)) of[0] = broadcastOf(of[0], operand);
        return of[0];
      default: return Dim(node);
    }
  }

  Dim rebuildSum(const DimNode& node) {
    std::vector<Term> terms;
    for (const Term& term : node.terms) {
      Dim product = term.coefficient;
      for (const DimNode* factor : term.factors) product = product * (*this)(Dim(*factor));
      std::ranges::move(termsOf(product), std::back_inserter(terms));
    }
    return sumOf(std::move(terms));
  }

  const Replace& replace_;
  IndexSet only_;
  std::unordered_map<Dim, Dim> done_;
};

void visitAtoms(Dim dim, const std::function<void(const DimNode&)>& visit, std::unordered_set<Dim>& seen) {
  if (dim.isConstant() || !seen.insert(dim).second) return;
  for (const Term& term : dim.node()->terms) {
    for (const DimNode* factor : term.factors) visitAtoms(Dim(*factor), visit, seen);
  }
  for (const Dim operand : dim.operands()) visitAtoms(operand, visit, seen);
  if (dim.kind() != DimKind::Sum) visit(*dim.node());
}

class Printer {
 public:
  std::string print(Dim dim) {
    if (dim.isConstant()) return std::to_string(dim.constant());
    if (--budget_ < 0) return "...";
    const DimNode& node = *dim.node();
    switch (node.kind) {
      case DimKind::Sum: return printSum(node);
      case DimKind::Symbol: return node.scope->symbols()[node.number].name;
      case DimKind::Index: return fmt::format("i{}", node.number);
      case DimKind::Div: return printInfix(node, "//");
      case DimKind::Less: return printInfix(node, "<");
      case DimKind::Equal: return printInfix(node, "==");
      case DimKind::Min: return printCall(node, "min");
      case DimKind::Max: return printCall(node, "max");
      case DimKind::Select: return printCall(node, "select");
      default: return printCall(node, "broadcast");
    }
  }

 private:
  static bool isInfix(DimKind kind) { return kind == DimKind::Div || kind == DimKind::Less || kind == DimKind::Equal; }

  std::string printOperand(Dim dim) {
    return dim.kind() == DimKind::Sum || isInfix(dim.kind()) ? "(" + print(dim) + ")" : print(dim);
  }

  std::string printInfix(const DimNode& node, std::string_view sign) {
    const std::string left = printOperand(node.operands[0]);
    return fmt::format("{} {} {}", left, sign, printOperand(node.operands[1]));
  }

  std::string printCall(const DimNode& node, std::string_view name) {
    std::vector<std::string> operands;
    operands.reserve(node.operands.size());
    for (const Dim operand : node.operands) operands.push_back(print(operand));
    return fmt::format("{}({})", name, fmt::join(operands, ", "));
  }

  std::string printSum(const DimNode& node) {
    if (node.terms.size() == 2 && node.terms[1] == Term{1, {}} && node.terms[0].coefficient == -1 &&
        node.terms[0].factors.size() == 1) {
      const DimNode& negated = *node.terms[0].factors[0];
      if (negated.kind == DimKind::Less) return printInfix(negated, ">=");
      if (negated.kind == DimKind::Equal) return printInfix(negated, "!=");
    }
    std::string text;
    for (const Term& term : node.terms) {
      std::vector<std::string> factors;
      const std::string magnitude = std::to_string(term.coefficient).substr(term.coefficient < 0 ? 1 : 0);
      if (magnitude != "1" || term.factors.empty()) factors.push_back(magnitude);
      for (const DimNode* factor : term.factors) factors.push_back(printOperand(Dim(*factor)));
      if (term.coefficient < 0) {
        text += text.empty() ? "-" : " - ";
      } else if (!text.empty()) {
        text += " + ";
      }
      text += fmt::format("{}", fmt::join(factors, " * "));
    }
    return text;
  }

  int budget_ = 200;  // shared parts could make the text exponential
};

}  // namespace

Dim substitute(Dim dim, const Replace& replace) { return Substitution(replace, 0)(dim); }

Dim replaceAtom(Dim dim, Dim atom, Dim replacement) {
  const Replace keep = [](const DimNode&) { return std::nullopt; };
  Substitution substitution(keep, 0);
  substitution.fix(atom, replacement);
  return substitution(dim);
}

Dim substituteIndices(Dim dim, std::span<const Dim> indices) {
  if (indices.empty()) return dim;
  const Replace replace = [&](const DimNode& leaf) { return std::optional(indices[leaf.number]); };
  return Substitution(replace, indexBit(static_cast<int>(indices.size())) - 1)(dim);
}

Dim substituteIndex(Dim dim, int position, Dim index) {
  const Replace replace = [&](const DimNode&) { return std::optional(index); };
  return Substitution(replace, indexBit(position))(dim);
}

void forEachAtom(Dim dim, const std::function<void(const DimNode&)>& visit) {
  std::unordered_set<Dim> seen;
  visitAtoms(dim, visit, seen);
}

void collectSymbols(Dim dim, std::vector<Dim>& symbols) {
  forEachAtom(dim, [&](const DimNode& atom) {
    if (atom.kind == DimKind::Symbol && std::ranges::find(symbols, Dim(atom)) == symbols.end()) {
      symbols.emplace_back(atom);
    }
  });
}

bool containsKind(Dim dim, DimKind kind) {
  bool found = false;
  forEachAtom(dim, [&](const DimNode& atom) { found = found || atom.kind == kind; });
  return found;
}

std::vector<Dim> divisionsOf(Dim dim, IndexSet indices) {
  std::vector<Dim> divisions;
  forEachAtom(dim, [&](const DimNode& atom) {
    if (atom.kind == DimKind::Div && (atom.indices & indices) != 0) divisions.emplace_back(atom);
  });
  return divisions;
}

std::string toString(Dim dim) { return Printer().print(dim); }

}  // namespace vmx::compiler
