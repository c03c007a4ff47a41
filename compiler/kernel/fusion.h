#pragma once

#include <unordered_map>
#include <unordered_set>

#include "compiler/ir/graph.h"
#include "compiler/kernel/groups.h"

namespace vmx::compiler {

/// An element of a value that lies in memory.
struct Address {
  Value base;
  Dim offset;
};

/// Decides which values lie in memory. Every other one is computed inside the kernels that use it.
class Fusion {
 public:
  explicit Fusion(const Graph& graph);

  const Groups& groups() const { return groups_; }
  bool isStored(Value value) const { return stored_.contains(value); }
  /// The value that owns the memory of a stored one: itself, unless it is another in a new shape.
  Value ownerOf(Value value) const;

  /// Where an element lies of the operand that a matrix product or a gather reads from memory. The offset is linear in
  /// the product's row and depth, with stride 1 in the depth, or in the gather's positions.
  Address firstOperandAt(const Op& op, const Index& index) const;

 private:
  /// How the kernels that come later read a value.
  struct Demand {
    bool inMemory = false;
    /// Names one way to index it in one kernel; `repeated` if there are more, or if elements are read many times.
    const void* reader = nullptr;
    bool repeated = false;
    int depth = 0;
  };

  void decide(const Op& op);
  void decideView(const Op& op, const Demand& demand);
  void decideElementwise(const Op& op, const Demand& demand);
  void decideGrouped(const Op& op, const Group& group);
  void read(const Op& user, Value value, Demand how);
  void readInMemory(Value value) { demands_[value].inMemory = true; }
  /// Asks for memory in which `operand` is linear in `strided`, with stride 1 in the loop variable `contiguous`.
  void readStrided(const Value& operand, const Index& index, IndexSet strided, Dim contiguous);
  Address addressOf(Value value, const Index& index) const;
  void noteCost(const Op& op);

  Groups groups_;
  std::unordered_map<Value, Demand> demands_;
  std::unordered_map<Value, int> indexOnlyCost_;  // of the cheap values that read no memory
  std::unordered_set<Value> stored_;
  std::unordered_set<Value> aliases_;
  std::unordered_set<const Value*> addressedThroughViews_;  // operands, by their place in their op
};

/// The index into a view's operand, for its result's element at `at`.
Index sourceIndex(const Op& view, const Index& at);
/// The index into a gather's table, for its result's element at `at`, with loop variables standing for the positions.
Index tableIndex(const Op& gather, const Index& at);

}  // namespace vmx::compiler
