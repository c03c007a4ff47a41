#pragma once

#include <fmt/format.h>

#include <cstdint>
#include <functional>
#include <limits>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "format/error.h"

namespace vmx::compiler {

class ShapeScope;
struct DimNode;

enum class DimKind : uint8_t {
  Constant,
  Sum,     // a polynomial over the kinds below, which are its atoms
  Symbol,  // a number that the VM binds at run time
  Index,   // a loop variable, from 0 to below its operand
  Div,     // rounds down; unspecified, but harmless, for a divisor of 0
  Min,
  Max,
  Less,   // 1 or 0
  Equal,  // 1 or 0
  Select,
  Broadcast,  // the operand that is not 1, if there is one; whoever builds it checks that those others agree
};

/// One bit for each position of a loop variable.
using IndexSet = uint64_t;
constexpr IndexSet indexBit(int position) { return IndexSet{1} << position; }

/// An int64 expression in canonical form: a size, an index into a tensor, or a condition (1 or 0). Expressions are
/// interned in a ShapeScope, so == compares forms. To ask about values, use provablyEqual and its kin.
class Dim {
 public:
  Dim(int64_t value = 0) : value_(value) {}
  explicit Dim(const DimNode& node) : node_(&node) {}

  bool isConstant() const { return node_ == nullptr; }
  int64_t constant() const;
  /// Null for a constant.
  const DimNode* node() const { return node_; }
  DimKind kind() const;
  std::span<const Dim> operands() const;
  /// The loop variables that it depends on.
  IndexSet indices() const;
  bool uses(int position) const { return (indices() & indexBit(position)) != 0; }

  size_t hash() const { return std::hash<const void*>()(node_) * 31 + std::hash<int64_t>()(value_); }
  friend bool operator==(const Dim&, const Dim&) = default;

 private:
  const DimNode* node_ = nullptr;
  int64_t value_ = 0;
};

struct Interval {
  int64_t min = std::numeric_limits<int64_t>::min();
  int64_t max = std::numeric_limits<int64_t>::max();
};

/// A coefficient times atoms, which are sorted by id.
struct Term {
  int64_t coefficient = 0;
  std::vector<const DimNode*> factors;
  friend bool operator==(const Term&, const Term&) = default;
};

struct DimNode {
  DimKind kind = DimKind::Sum;
  int number = 0;  // a symbol's number, or a loop variable's position
  std::vector<Dim> operands;
  std::vector<Term> terms;  // of a Sum: higher degrees first, and the constant last

  // Set by the scope when it interns the node.
  ShapeScope* scope = nullptr;
  uint32_t id = 0;
  int depth = 0;  // of atoms within atoms
  IndexSet indices = 0;
  mutable Interval interval;
  mutable uint32_t intervalEpoch = 0;
};

inline DimKind Dim::kind() const { return node_ != nullptr ? node_->kind : DimKind::Constant; }
inline IndexSet Dim::indices() const { return node_ != nullptr ? node_->indices : 0; }
inline std::span<const Dim> Dim::operands() const {
  return node_ != nullptr ? std::span<const Dim>(node_->operands) : std::span<const Dim>();
}
inline int64_t Dim::constant() const {
  VMX_ASSERT(isConstant());
  return value_;
}

/// Thrown when a constant or a coefficient leaves int64.
class SizeOverflow : public UserError {
 public:
  SizeOverflow() : UserError(ErrorKind::InvalidModel, "a size does not fit in 64 bits") {}
};

Dim operator+(Dim a, Dim b);
Dim operator-(Dim a, Dim b);
Dim operator-(Dim a);
Dim operator*(Dim a, Dim b);
Dim floorDiv(Dim a, Dim b);
/// For a positive `b`.
inline Dim ceilDiv(Dim a, Dim b) { return floorDiv(a + b - 1, b); }
inline Dim roundUp(Dim a, Dim multiple) { return ceilDiv(a, multiple) * multiple; }
/// Takes the sign of `b`.
inline Dim floorMod(Dim a, Dim b) { return a - b * floorDiv(a, b); }
Dim min(Dim a, Dim b);
Dim max(Dim a, Dim b);
inline Dim clamp(Dim a, Dim low, Dim high) { return min(max(a, low), high); }
/// Both sides are evaluated, so neither may overflow.
Dim select(Dim condition, Dim a, Dim b);
Dim broadcastOf(Dim a, Dim b);

Dim isLess(Dim a, Dim b);
Dim isEqual(Dim a, Dim b);
inline Dim isNot(Dim condition) { return 1 - condition; }
inline Dim isAtMost(Dim a, Dim b) { return isNot(isLess(b, a)); }
inline Dim both(Dim a, Dim b) { return min(a, b); }
inline Dim either(Dim a, Dim b) { return max(a, b); }
/// `low <= a < high`
inline Dim isWithin(Dim a, Dim low, Dim high) { return both(isAtMost(low, a), isLess(a, high)); }

std::vector<Term> termsOf(Dim dim);
Dim sumOf(std::vector<Term> terms);

/// Rebuilds `dim` from the bottom up, with what `replace` gives in place of a symbol or a loop variable.
Dim substitute(Dim dim, const std::function<std::optional<Dim>(const DimNode& leaf)>& replace);
Dim replaceAtom(Dim dim, Dim atom, Dim replacement);
/// Replaces the loop variables at positions 0, 1, ... all at once.
Dim substituteIndices(Dim dim, std::span<const Dim> indices);
Dim substituteIndex(Dim dim, int position, Dim index);

/// `base + stride * atom`, where neither part depends on the atom.
struct Linear {
  Dim base;
  Dim stride;
};
std::optional<Linear> linearIn(Dim dim, int position);

/// Calls `visit` once for each distinct atom in `dim`, at any depth.
void forEachAtom(Dim dim, const std::function<void(const DimNode& atom)>& visit);
/// Appends the symbols of `dim` that `symbols` lacks.
void collectSymbols(Dim dim, std::vector<Dim>& symbols);
bool containsKind(Dim dim, DimKind kind);
/// The divisions in `dim`, at any depth, that depend on one of these loop variables.
std::vector<Dim> divisionsOf(Dim dim, IndexSet indices);

std::string toString(Dim dim);

}  // namespace vmx::compiler

template <>
struct std::hash<vmx::compiler::Dim> {
  size_t operator()(const vmx::compiler::Dim& dim) const { return dim.hash(); }
};

template <>
struct fmt::formatter<vmx::compiler::Dim> : fmt::formatter<std::string> {
  auto format(const vmx::compiler::Dim& dim, format_context& context) const {
    return formatter<std::string>::format(vmx::compiler::toString(dim), context);
  }
};
