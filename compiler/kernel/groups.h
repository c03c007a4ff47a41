#pragma once

#include <deque>
#include <optional>
#include <unordered_map>
#include <vector>

#include "compiler/ir/graph.h"

namespace vmx::compiler {

/// A heavy op and its epilogue: the elementwise ops and the views that are applied to each of its elements as it is
/// made. Only `last` is used outside.
struct Chain {
  const Op* head = nullptr;
  Value last;
  /// Where in each value of the chain the current element lies, in terms of the kernel's loop variables.
  std::unordered_map<Value, Index> places;
};

/// The ops of one kernel that is built around a heavy op: one chain, or for attention three (the scores, their softmax
/// and the weighted values).
struct Group {
  std::vector<Chain> chains;

  Value result() const { return chains.back().last; }
  bool isAttention() const { return chains.size() == 3; }
};

/// Finds the groups of a graph.
class Groups {
 public:
  explicit Groups(const Graph& graph);

  /// Null for an op that is in none.
  const Group* of(const Op& op) const;
  const Region& regionOf(const Op& op) const { return *regions_.at(&op); }

 private:
  friend class GroupFinder;

  std::deque<Group> groups_;
  std::unordered_map<const Op*, const Group*> byOp_;
  std::unordered_map<const Op*, const Region*> regions_;
};

/// Where a view that neither drops nor repeats elements puts its operand's element at `index`; none for other ops.
std::optional<Index> placeAfterView(const Op& view, const Index& index);

}  // namespace vmx::compiler
