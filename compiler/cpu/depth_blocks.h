// A product is summed on three levels, so that its rounding error hardly grows with its depth. A microkernel sums one
// block of the depth from zero, the blocks of a group are added up in the tile's result, and the groups in its totals.

#pragma once

#include "compiler/cpu/evaluator.h"

namespace vmx::compiler {

class DepthBlocks {
 public:
  /// The totals lie `totalsOffset` floats after their result. Sums of integers are exact and make one group.
  DepthBlocks(Evaluator& e, Dim count, Val totalsOffset, bool isExact)
      : e_(e), totalsOffset_(totalsOffset), hasGroups_(!isExact && needTotals(count) != 0) {}

  /// Whether that many blocks need room for totals.
  static Dim needTotals(Dim count) { return isLess(kBlocksInGroup, count); }

  /// Not 0 if the microkernel adds this block to the result, and 0 if it replaces the result.
  Val accumulates(Val block) const { return hasGroups_ ? block & (kBlocksInGroup - 1) : block; }

  /// Follows the microkernel for each block. After the last, the `floats` from `result` on hold the whole sums.
  void collect(Val block, Val isLast, Val result, Val floats) const {
    if (!hasGroups_) return;
    const int lanes = e_.target().lanes;
    const Val hasTotals = block >= kBlocksInGroup;
    e_.code().when(select(isLast, hasTotals, equal(accumulates(block + 1), 0)), [&] {
      const Val totals = advance(result, totalsOffset_, Kind::F32);
      e_.code().loop(0, floats, lanes, [&](Val at) {
        const Val group = load(advance(result, at, Kind::F32), Kind::F32, lanes);
        const Val earlier = load(advance(totals, at, Kind::F32), Kind::F32, lanes);
        store(advance(select(isLast, result, totals), at, Kind::F32), select(hasTotals, earlier + group, group));
      });
    });
  }

 private:
  static constexpr int64_t kBlocksInGroup = 32;

  Evaluator& e_;
  Val totalsOffset_;
  bool hasGroups_;
};

}  // namespace vmx::compiler
