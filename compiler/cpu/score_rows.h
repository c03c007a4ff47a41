#pragma once

#include <functional>

#include "compiler/cpu/evaluator.h"

namespace vmx::compiler {

/// A few rows of an attention's score matrix in scratch, and the steps from their products to their weights.
class ScoreRows {
 public:
  /// Runs its argument for each row, with the loop variables of that row's head and query bound.
  using ForRows = std::function<void(const std::function<void(Val row)>&)>;

  static Dim floatsFor(const AttentionSpec& attention, Dim rows);

  /// Finds the keys that the rows see. `memory` has floatsFor(rows) floats.
  ScoreRows(Evaluator& e, const AttentionSpec& attention, Val memory, int64_t rows, ForRows forRows);

  /// Only these keys need products. They begin at a multiple of kPanelWidth.
  const Evaluator::Span& keys() const { return keys_; }
  /// A row has room for whole panels.
  Val at(Val row, Val key) const { return advance(memory_, row * stride_ + key, Kind::F32); }
  Val stride() const { return stride_; }

  /// Replaces the products by weights, short of a factor for each row.
  void weigh();
  Val factor(Val row) const;

 private:
  void narrowToVisibleKeys();
  Val seesAnyFrom(Val firstKey);
  Val loadVector(Val row, Val key) const { return load(at(row, key), Kind::F32, lanes_); }
  /// Holds the row's largest score, and later the reciprocal of its weights' sum.
  Val noteOf(Val row) const { return at(rows_, row); }
  bool weightsAreProbabilities() const { return a_.weight->kind == ExprKind::Result; }

  Evaluator& e_;
  Code& code_;
  const AttentionSpec& a_;
  Val memory_;
  Val stride_;
  int64_t rows_;
  ForRows forRows_;
  int lanes_;
  Evaluator::Span keys_;
};

}  // namespace vmx::compiler
