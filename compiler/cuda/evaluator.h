#pragma once

#include "compiler/codegen/expr_evaluator.h"
#include "compiler/cuda/intrinsics.h"

namespace vmx::compiler::cuda {

/// Writes the code of one thread of a CUDA kernel. Lanes, here as in the base class, are those of a vector that one
/// thread holds.
///
/// A thread that meets a fault records it and goes on, so that barriers and shuffles stay whole. From then on it, and
/// every later kernel of the run, uses no position that came from data.
class Evaluator : public ExprEvaluator {
 public:
  Evaluator(Code& code, const Kernel& kernel, std::span<const Val> parameters);

  int threads() const { return threads_; }
  // As int64s.
  Val thread() const { return thread_; }
  Val block() const { return block_; }
  Val threadInGrid() const { return block_ * threads_ + thread_; }
  Val warp() const { return thread_ >> 5; }
  Val laneInWarp() const { return thread_ & (kWarp - 1); }
  Val shared() const { return sharedMemory(code()); }

  /// The point of `extents` that is number `offset` in row-major order. Only its first index may be out of range.
  std::vector<Val> pointOf(Val offset, const Shape& extents);
  /// Runs `body` at the point of `extents` that has this thread's number in the grid, if there is one.
  void forPoint(const Shape& extents, const Body& body);
  void when(Val condition, const Body& body) {
    code().when(condition, [&] { inBlock(body); });
  }

  /// Runs `fast` if all that it requires holds, and else `slow`; all threads of the grid agree. Within `fast`, an
  /// unmasked vector that is contiguous in memory is one access, for which the evaluator itself requires what it needs.
  /// Everywhere else, vectors go element by element.
  void ifAligned(const Body& fast, const Body& slow);
  /// Within `fast`: requires that `size`, which uses no loop variable, be a multiple of `count`, a power of two.
  void requireMultiple(Dim size, int count);
  /// Within `fast`: requires that element `offset` of `buffer` lie at a multiple of `count` elements for all values of
  /// its loop variables, if `isReached`. False, with nothing required, if it never does.
  bool requireAligned(Val buffer, Dim offset, Kind kind, int count, Dim isReached = 1);

  /// Whether positions that came from data may be used: no fault has been met.
  Val isSound() const { return isSound_.get(); }

 private:
  Val computeAssert(Expr expr) override;
  Val computeLoad(Expr expr) override;
  Val loadRun(const Run& run, Kind kind) override;
  void storeRun(const Run& run, Val value) override;
  int lanesPerAccess(const Run& run, Kind kind);
  void require(const std::function<Val()>& condition);

  int threads_;
  Val thread_;
  Val block_;
  Val control_;
  Val site_;
  /// Only the copy that appends a row to a loop's stack has a result that may be misaligned. All other buffers are
  /// aligned.
  bool mayBeStacked_;
  Variable isSound_;
  std::optional<Variable> isAligned_;  // while `fast` is written
};

}  // namespace vmx::compiler::cuda
