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
  /// Whether a stored value is another in a new shape, which no kernel has to fill.
  bool isAlias(Value value) const { return aliases_.contains(value); }
  /// The value that owns the memory of a stored one: itself, unless it is an alias or lies in the result of a concat.
  Value ownerOf(Value value) const;
  /// Where an element of a stored value lies in its owner's memory.
  Dim offsetOf(Value value, const Index& index) const;
  /// Whether an operand of a concat, given by its place in that op, already lies in the result.
  bool isInPlace(const Value& operand) const { return operandsInPlace_.contains(&operand); }
  /// Whether a value is the next state of a loop that only appends to that state, which therefore stays where it is.
  bool growsInPlace(Value value) const { return growing_.contains(value); }

  /// Where an element lies of the operand that a matmul or a gather reads from memory. The offset is linear in
  /// the matmul's row and depth, with stride 1 in the depth, or in the gather's positions.
  Address firstOperandAt(const Op& op, const Index& index) const;

 private:
  /// How the kernels that come later read a value.
  struct Demand {
    bool inMemory = false;
    /// Names one way to index it in one kernel; `repeated` if there are more, or if elements are read many times.
    const void* reader = nullptr;
    bool repeated = false;
    int depth = 0;
    /// Its axes that move with the innermost loop of a reader.
    IndexSet innermost = 0;
    /// Whether a reader's loops are other than its own axes, or cannot be split.
    bool hasRigidLoops = true;
    /// Whether a reader may want only some of its elements.
    bool isPartial = false;
  };

  /// For a division of one of `loops` that differs from lane to lane.
  struct DivisionSearch {
    IndexSet loops = 0;
    /// A broadcast may be far too large to store for the sake of a slice.
    bool skipsBroadcasts = false;
    int budget = 0;  // of ops to look at
  };

  /// Needs the offset of `index` to be linear in `strided`, with stride 1 in the loop variable `contiguous`.
  struct StridedRead {
    Index index;
    IndexSet strided = 0;
    Dim contiguous;
    /// The elements along that variable make words of this many, and each run must start with a word.
    int64_t depthGroup = 1;
  };

  /// A value's element lies at `index` of `whole`.
  struct Place {
    Value whole;
    Index index;
  };

  void decide(const Op& op);
  void decideView(const Op& op, const Demand& demand);
  void decideElementwise(const Op& op, const Demand& demand);
  void decideGrouped(const Op& op, const Group& group);
  void read(const Op& user, Value value, Demand how);
  void readInMemory(Value value);
  /// Asks for memory in which `operand` is linear in `strided`, with stride 1 in the loop variable `contiguous`.
  void readStrided(const Value& operand, const Index& index, IndexSet strided, Dim contiguous, int64_t depthGroup = 1);
  Place behindViews(Value value, const Index& index) const;
  bool fits(Value value, const StridedRead& read) const;
  void noteCost(const Op& op);
  bool isCheaperStored(const Op& reshape, const Demand& demand) const;
  bool divides(Value value, const Index& index, DivisionSearch& search) const;

  // In concat_places.cc.
  void findGrowingStates(const Op& loop);
  void placeParts(const Op& concat);
  bool isMovable(Value value) const;
  bool tryToPlace(Value part, Place place);

  Groups groups_;
  std::unordered_map<Value, Demand> demands_;
  std::unordered_map<Value, int> indexOnlyCost_;  // of the cheap values that read no memory
  std::unordered_set<Value> stored_;
  std::unordered_set<Value> aliases_;
  std::unordered_set<const Value*> addressedThroughViews_;  // operands, by their place in their op
  std::unordered_set<const Value*> operandsInPlace_;
  std::unordered_set<Value> neededWhole_;  // in one piece of memory
  std::unordered_set<Value> outputs_;
  std::unordered_set<Value> growing_;
  std::unordered_map<Value, std::vector<StridedRead>> stridedReads_;
  std::unordered_map<Value, Place> parts_;
};

/// The elements of a matmul's or a convolution's first operand that its kernel takes as one word.
int64_t depthGroupOf(const Op& op);
/// Whether the op is a scatter that writes into the memory of its first operand.
bool scattersInPlace(const Op& op);
/// The index into a view's operand, for its result's element at `at`.
Index sourceIndex(const Op& view, const Index& at);
/// The index into a gather's table, for its result's element at `at`, with loop variables standing for the positions.
Index tableIndex(const Op& gather, const Index& at);

}  // namespace vmx::compiler
