#pragma once

#include <functional>
#include <span>
#include <unordered_map>
#include <vector>

#include "compiler/codegen/code.h"
#include "compiler/kernel/stage.h"

namespace vmx::compiler {

/// Writes the code for expressions inside one kernel. A schedule gives the loops, binding loop variables as it
/// goes; one of them at a time may run along the lanes of a vector.
class ExprEvaluator {
 public:
  using Body = std::function<void()>;

  ExprEvaluator(const ExprEvaluator&) = delete;
  ExprEvaluator& operator=(const ExprEvaluator&) = delete;

  Code& code() const { return code_; }
  ShapeScope& scope() const { return scope_; }
  Val buffer(int number) const { return buffers_.at(number); }
  /// Aligned to 64. On the CPU it starts with the row buffer of Remember and Recall, with kRowSlackBytes to spare.
  Val scratch() const { return scratch_; }
  static constexpr int64_t kRowSlackBytes = 512;

  /// An int64; a vector if it depends on the lanes.
  Val operator()(Dim dim);
  /// A vector if it depends on the lanes.
  Val operator()(Expr expr);
  Val condition(Dim dim);
  void store(const Store& store);
  /// The elements of `kind` at `offset` from `base`, as they lie in memory.
  Val loadAt(Val base, Kind kind, Dim offset);
  void storeAt(Val base, Dim offset, Val value);
  /// Computes now what in `expr` depends on none of the `changing` loop variables, nor on the Result.
  void hoist(Expr expr, IndexSet changing);
  /// A Reduce over only the steps from `begin` to `end` of its first axis. If that is its only axis, both are multiples
  /// of kReductionAlignment or the axis's extent.
  Val partOfReduction(Expr expr, Val begin, Val end);
  /// The same, but where the lanes share out the reduced axis, their totals are not yet combined.
  Val totalsInLanes(Expr expr, Val begin, Val end);
  static constexpr int64_t kReductionAlignment = 64;
  /// Makes `value` stand for `expr` in the rest of the current block.
  void define(Expr expr, Val value) { frames_.back().known[expr] = value; }

  /// Runs `body` with loop variables, from position `first` on, bound to scalars.
  void at(int first, std::span<const Val> values, const Body& body);
  void at(int position, Val value, const Body& body) { at(position, std::span(&value, 1), body); }
  /// For code inside a loop or a branch that binds no variable: what it computes is not used after it.
  void inBlock(const Body& body) { inFrame({.lanes = lanes()}, body); }
  /// Runs `body` for the lanes in which `holds`, if there are any.
  void where(Val holds, const Body& body);
  /// Runs `body` with `value` as the Result.
  void withResult(Val value, const Body& body);

  /// The part of a loop of `extent` steps that forLanes covers. `begin` is a multiple of the target's lanes, and so is
  /// `end` unless it is the extent.
  struct Span {
    int position = 0;
    Dim extent;
    Val begin = 0;
    Val end;        // none for the extent
    int lanes = 0;  // 0 for the target's
  };
  /// Loops along the lanes, with a masked last step; `body` gets the variable's value in the first lane. What in
  /// `hoisted` does not depend on the variable is computed before the loop.
  void forLanes(const Span& span, const std::vector<Expr>& hoisted, const std::function<void(Val)>& body);
  /// Runs `body` for the one vector that starts at `first`.
  void atLanes(const Span& span, Val first, Val mask, const Body& body);
  /// The mask of the lanes from `first` on that come before `end`.
  Val lanesBefore(Val first, Val end, int lanes);
  /// The lanes that count; none if all do.
  Val mask() const { return frames_.back().lanes.mask; }
  /// `x`, with `other` in the lanes that do not count.
  Val maskedOr(Val x, Val other) const { return mask().exists() ? select(mask(), x, other) : x; }
  /// The fewest lanes that serve a loop of `extent` steps as well as the target's.
  int lanesFor(Dim extent) const;

 protected:
  struct Lanes {
    int position = -1;
    Dim extent;
    int count = 1;
    Val first;
    Val mask;
  };

  /// The lanes' elements follow one another in memory from `first` on, which is `offset` elements past `base`. The
  /// access is made only if `isReached`, which uses no loop variable.
  struct Run {
    Val base;
    Dim offset;
    Val first;
    Dim isReached = 1;
  };

  /// `widest` is the number of lanes that loops get unless they ask for another.
  ExprEvaluator(Code& code, ShapeScope& scope, int widest) : code_(code), scope_(scope), widest_(widest), frames_(1) {}
  virtual ~ExprEvaluator() = default;

  /// `argument` gives the kernel's buffers and then its integers, one with each call.
  void bindArguments(const Kernel& kernel, Val scratch, const std::function<Val(Kind)>& argument);
  const Lanes& lanes() const { return frames_.back().lanes; }
  bool varies(IndexSet indices) const;
  /// A bit for each lane in which an Assert fails.
  Val failingLanes(Expr assertion);
  /// Writes the values for an Assert's message, as they are in the first of those lanes.
  void storeShown(Expr assertion, Val failing, Val faultValues);

  virtual Val computeAssert(Expr expr) = 0;
  virtual Val computeLoad(Expr expr);
  virtual Val loadRun(const Run& run, Kind kind) { return load(run.first, kind, lanes().count, mask()); }
  /// Gives a way to load lanes that do not follow one another, if the target has a better one than a gather.
  virtual Val loadWithoutGather(Val /*base*/, Kind /*kind*/, Dim /*offset*/) { return {}; }
  virtual void storeRun(const Run& run, Val value) { compiler::store(run.first, value, mask()); }

 private:
  /// A block of code in which some variables are bound anew. What is computed in it is forgotten with it.
  struct Frame {
    IndexSet rebound = 0;
    Lanes lanes;
    std::unordered_map<int, Val> variables;
    std::unordered_map<const void*, Val> known;
  };

  void inFrame(Frame frame, const Body& body);
  /// For the row buffer. A load right after a masked store would wait until that has reached the cache.
  void withoutMask(const Body& body);
  Val variable(int position) const;
  Val cached(const void* key, IndexSet indices, const std::function<Val()>& compute);

  Val computeDim(const DimNode& node);
  Val floorDivide(Dim a, Dim b);

  /// The offset in the first lane and the step to the next, where the lanes are evenly spaced.
  struct Strided {
    Val first;
    Dim stride;
  };
  std::optional<Strided> stridedLanes(Dim offset);

  Val computeExpr(Expr expr);
  Val computeGuard(Expr expr);

  Code& code_;
  ShapeScope& scope_;
  int widest_;
  std::vector<Val> buffers_;
  Val scratch_;
  std::unordered_map<Dim, Val> constants_;  // expressions of symbols alone, computed on entry
  std::vector<Frame> frames_;
};

}  // namespace vmx::compiler
