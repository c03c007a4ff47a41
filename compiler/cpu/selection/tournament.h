#pragma once

#include "compiler/cpu/evaluator.h"

namespace vmx::compiler {

/// Writes the code that takes integer keys out of a row, least first and leftmost among equals. It is a tree in which
/// each node is the least of one vector of nodes below it, so setting it up is one vector pass over the row, and a key
/// is taken in a few vector steps whatever the data are. Keys of the greatest value are never taken.
class Tournament {
 public:
  static Dim bytesFor(Dim length, DType dtype);

  /// Its memory is the start of the kernel's scratch.
  Tournament(Evaluator& e, Dim length, DType dtype);

  /// Starts over with `key` for each value of the loop variable at `position`.
  void fill(int position, Expr key);
  /// Starts over with a scalar key for each position.
  void fill(const std::function<Val(Val position)>& key);

  Val hasMore() const { return least_.get() < greatest_; }
  /// Removes the least key and gives its position.
  Val take();
  Val greatest() const { return greatest_; }

 private:
  Val nodeAt(Val offset) const { return advance(e_.scratch(), offset, greatest_.kind()); }
  Val groupAt(Val offset) const;
  Val levelAt(Val level) const { return advance(levelOffsets_, level, Kind::I64); }
  /// Makes the nodes from `offset` on that follow the first `count` lose, up to the end of their group.
  void padLevel(Val offset, Val count);
  void buildAboveLeaves();

  Evaluator& e_;
  Dim length_;
  Val greatest_;
  Val levelOffsets_;
  Variable top_;  // the number of the level that has one group
  Variable least_;
};

}  // namespace vmx::compiler
