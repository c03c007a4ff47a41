#pragma once

#include <deque>
#include <optional>
#include <string>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "compiler/shape/message.h"
#include "compiler/shape/shape.h"
#include "format/limits.h"

namespace vmx::compiler {

inline constexpr Interval kSizeRange = {0, kMaxElements};

/// What the VM knows of the CPU that runs a function. Schedules fit their work to it.
enum class MachineSize : uint8_t { Threads, Lanes, CacheBytes, DotWidth, Streams };

struct Symbol {
  std::string name;
  std::string origin;  // where it is bound, such as "input 'ids' axis 1"
  Interval range = kSizeRange;
  bool isInput = false;
  std::optional<Dim> equals;
  std::optional<MachineSize> ofMachine;
};

/// A condition on the inputs' sizes that the compiler relies on. Each is stated in terms of those before it, and the
/// VM checks them in that order on entry.
struct Fact {
  Dim condition;
  Message failure;
};

/// Owns the symbols and expressions of one function, and what is known of them. Not for use by two threads at once.
class ShapeScope {
 public:
  ShapeScope() = default;
  ShapeScope(const ShapeScope&) = delete;
  ShapeScope& operator=(const ShapeScope&) = delete;

  /// An empty name gets one made up.
  Dim newSymbol(Symbol symbol);
  const std::deque<Symbol>& symbols() const { return symbols_; }
  /// A positive symbol that is bound everywhere.
  Dim machineSize(MachineSize which);

  /// The loop variable at `position`, which runs from 0 to below `extent`.
  Dim index(int position, Dim extent);
  /// The loop variables of a shape, at positions from `first` on.
  Index indices(std::span<const Dim> shape, int first = 0);

  /// Whether the inputs' sizes alone decide `dim`.
  bool isKnownOnEntry(Dim dim) const;
  /// Adds a condition, known on entry, to the function's contract, and draws from it what equalities and ranges it can.
  void assume(Dim condition, Message failure);
  bool isAssumed(Dim condition) const { return assumed_.contains(condition); }
  const std::vector<Fact>& facts() const { return facts_; }

  /// Rebuilds `dim` with all that has been assumed.
  Dim simplify(Dim dim);
  /// Changes whenever something is learned.
  uint32_t epoch() const { return epoch_; }
  /// For the prover: whether each expression that it has tried since then is provably not negative.
  std::unordered_map<Dim, bool>& proofs() { return proofs_; }

  /// For the constructors of expressions, which have put `node` into canonical form.
  Dim intern(DimNode node);

 private:
  void learn(Dim condition);
  void learnZero(Dim difference);
  void learnNonNegative(Dim dim);
  void narrow(int symbol, Interval range);

  struct NodeHash {
    size_t operator()(const DimNode& node) const;
  };
  struct NodeEqual {
    bool operator()(const DimNode& a, const DimNode& b) const;
  };

  std::unordered_set<DimNode, NodeHash, NodeEqual> nodes_;
  std::deque<Symbol> symbols_;
  std::vector<Fact> facts_;
  std::unordered_set<Dim> assumed_;
  std::unordered_map<Dim, Dim> simplified_;
  std::unordered_map<Dim, bool> proofs_;
  uint32_t epoch_ = 1;
};

inline Dim simplify(Dim dim) { return dim.isConstant() ? dim : dim.node()->scope->simplify(dim); }
Shape simplify(Shape shape);

/// An atom over `operands`, of which at least one is not constant.
Dim internAtom(DimKind kind, std::vector<Dim> operands);

}  // namespace vmx::compiler
