#pragma once

#include <functional>

#include "compiler/cpu/evaluator.h"

namespace vmx::compiler {

/// A few rows of an attention's score matrix in scratch, and the steps from their products to their weights.
class ScoreRows {
 public:
  /// Runs its argument for each row, with the loop variables of that row's head and query bound.
  using ForRows = std::function<void(const std::function<void(Val row)>&)>;

  static Dim floatsFor(const AttentionSpec& attention, Dim rows, int64_t panelWidth);

  /// Finds those of `keys` that the rows see. `memory` has floatsFor(rows) floats.
  ScoreRows(Evaluator& e, const AttentionSpec& attention, const Evaluator::Span& keys, Val memory, int64_t rows,
            ForRows forRows);

  /// Only these keys need products. They begin at a multiple of the panels' width.
  const Evaluator::Span& keys() const { return keys_; }
  /// A row has room for whole panels.
  Val at(Val row, Val key) const { return advance(memory_, row * stride_ + key, Kind::F32); }
  Val stride() const { return stride_; }

  /// Replaces the products by weights, short of a factor for each row. As bfloat16 they take the row's first half.
  void weigh(DType dtype = DType::F32);
  Val factor(Val row) const;
  /// After weigh(): the score whose weight is 1, which is finite unless one is +inf, and the sum of exponentials.
  Val peak(Val row) const { return load(peakAt(row), Kind::F32); }
  Val total(Val row) const { return load(totalAt(row), Kind::F32); }

 private:
  void narrowToVisibleKeys();
  Val seesAnyFrom(Val firstKey);
  /// Where the keys are cut into parts, only the first has it.
  Val sink() const;
  Val loadVector(Val row, Val key) const { return load(at(row, key), Kind::F32, lanes_); }
  Val peakAt(Val row) const { return at(rows_, row); }
  Val totalAt(Val row) const { return at(rows_, row + rows_); }
  Val reciprocalOfTotal(Val row) const { return select(e_(a_.keys) > 0, 1 / total(row), 0); }
  bool weightsAreProbabilities() const { return a_.weight->kind == ExprKind::Result; }

  Evaluator& e_;
  Code& code_;
  const AttentionSpec& a_;
  Val memory_;
  int64_t panelWidth_;
  Val stride_;
  int64_t rows_;
  ForRows forRows_;
  int lanes_;
  Evaluator::Span keys_;
  Val hasFirstKey_;
};

}  // namespace vmx::compiler
