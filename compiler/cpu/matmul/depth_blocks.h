// A deep sum is taken on three levels, so that its rounding error hardly grows with its depth. A microkernel adds short
// chains to the sums in memory, and after each group of depth blocks those sums move to their totals.

#pragma once

#include "compiler/cpu/evaluator.h"
#include "compiler/cpu/tuning.h"

namespace vmx::compiler {

class DepthBlocks {
 public:
  /// There are at most `count` blocks. The totals lie `totalsOffset` elements after their sums. Integers are exact, and
  /// need none.
  DepthBlocks(Evaluator& e, Kind sumKind, Dim count, Val totalsOffset)
      : e_(e), kind_(sumKind), totalsOffset_(totalsOffset), hasGroups_(isFloat(sumKind) && needTotals(count) != 0) {}

  /// Whether that many blocks need room for totals.
  static Dim needTotals(Dim count) { return isLess(tuning::kDepthBlocksInGroup, count); }

  /// Not 0 if the microkernel adds this block to the sums, and 0 if it replaces them.
  Val accumulates(Val block) const { return hasGroups_ ? block & (tuning::kDepthBlocksInGroup - 1) : block; }

  /// Follows the microkernel for each block. After the last, the `count` elements from `sums` on are complete.
  void collect(Val block, Val isLast, Val sums, Val count) const {
    if (!hasGroups_) return;
    const int lanes = e_.processor().lanes;
    const Val hasTotals = block >= tuning::kDepthBlocksInGroup;
    e_.code().when(select(isLast, hasTotals, equal(accumulates(block + 1), 0)), [&] {
      const Val totals = advance(sums, totalsOffset_, kind_);
      e_.code().loop(0, count, lanes, [&](Val at) {
        const Val group = load(advance(sums, at, kind_), kind_, lanes);
        const Val earlier = load(advance(totals, at, kind_), kind_, lanes);
        store(advance(select(isLast, sums, totals), at, kind_), select(hasTotals, earlier + group, group));
      });
    });
  }

 private:
  Evaluator& e_;
  Kind kind_;
  Val totalsOffset_;
  bool hasGroups_;
};

}  // namespace vmx::compiler
