// A long reduction to few results is cut into parts, and a second stage joins them. Their number follows from the sizes
// alone, so the result does not depend on the threads.
//
// A reduction down the columns of a wide matrix takes a few rows at a time and keeps its totals in the cache. Walking
// down one column after another would leave the hardware's prefetchers nothing to follow.

#include <array>

#include "compiler/codegen/elements.h"
#include "compiler/codegen/long_sum.h"
#include "compiler/cpu/loops/nest_layout.h"
#include "compiler/cpu/tuning.h"
#include "compiler/shape/proof.h"

namespace vmx::compiler {
namespace {

/// A nest whose one reduction is cut along its first axis. The common memory holds all the results of one part after
/// those of another.
class SplitReduction {
 public:
  SplitReduction(NestSpec nest, NestLayout layout, Expr reduction)
      : nest_(std::move(nest)), layout_(std::move(layout)), reduction_(reduction) {
    const Dim resultsInItem = layout_.hasLanes ? min(nest_.loops.back(), layout_.block) : 1;
    const Dim wanted = floorDiv(elementCount(reduction->dims) * resultsInItem, tuning::kTermsInPart);
    const Dim most = min(floorDiv(tuning::kEnoughItems, max(elementCount(layout_.items), 1)), reduction->dims[0]);
    parts_ = max(min(wanted, most), 1);
  }

  Dim parts() const { return parts_; }
  Dim commonBytes() const {
    return isLess(1, parts_) * parts_ * elementCount(nest_.loops) * bytesOf(reduction_->dtype);
  }

  void emitParts(Evaluator& e) const {
    const Dim extent = reduction_->dims[0];
    const int64_t alignment = reduction_->dims.size() == 1 ? Evaluator::kReductionAlignment : 1;
    const Val length = e(roundUp(ceilDiv(extent, parts_), alignment));
    e.forItems(join(layout_.items, Shape{parts_}), [&](std::span<const Val> item) {
      const Val begin = item.back() * length;
      const Val end = max(min(begin + length, e(extent)), begin);
      forTotals(e, item.first(item.size() - 1), begin, end, [&](Val part) {
        if (parts_ == 1) return storeResult(e, part);
        e.code().when(
            equal(e(parts_), 1), [&] { storeResult(e, part); },
            [&] { e.inBlock([&] { e.storeAt(resultsOf(e, item.back()), offset(e), part); }); });
      });
    });
  }

  void emitJoin(Evaluator& e) const {
    const Kind kind = registerKindOf(reduction_->dtype);
    e.forItems(layout_.items, [&](std::span<const Val> item) {
      forPointsOf(e, nest_, layout_, item, {}, [&] {
        auto partOf = [&](Val number) { return e.loadAt(resultsOf(e, number), kind, offset(e)); };
        const Val first = partOf(e.code().integer(0));
        const LongSum sum(splat(e.code().integer(0, kind), first.lanes()));
        const Variable total(first);
        if (drifts()) sum.add(first);
        e.code().loop(1, e(parts_), 1, [&](Val number) {
          e.inBlock([&] {
            const Val part = partOf(number);
            drifts() ? sum.add(part) : total.set(combined(reduction_->op, reduction_->dtype, total.get(), part));
          });
        });
        storeResult(e, drifts() ? sum.get() : total.get());
      });
    });
  }

 private:
  /// Gives `body` the total from `begin` to `end` for each point or vector of a work item.
  void forTotals(Evaluator& e, std::span<const Val> item, Val begin, Val end,
                 const std::function<void(Val)>& body) const {
    auto forPoints = [&](const Evaluator::Body& visit) { forPointsOf(e, nest_, layout_, item, {}, visit); };
    if (layout_.foldsRows) return forPoints([&] { body(totalsOfRows(e, begin, end)); });
    if (layout_.block != tuning::kStreamedColumns)
      return forPoints([&] { body(e.partOfReduction(reduction_, begin, end)); });

    const Kind kind = registerKindOf(reduction_->dtype);
    const Val memory = e.code().stack(2 * tuning::kStreamedColumns * bytesOf(kind));
    const Dim column = e.scope().indices(nest_.loops).back();
    auto placeOf = [&](int array) {
      return advance(memory,
                     (e.inFirstLane(column) & (tuning::kStreamedColumns - 1)) + array * tuning::kStreamedColumns, kind);
    };
    int lanes = 0;
    e.code().loop(begin, max(end, begin + 1), tuning::kStreamedRows, [&](Val first) {
      forPoints([&] {
        const Val part = e.partOfReduction(reduction_, first, min(first + tuning::kStreamedRows, end));
        lanes = part.lanes();
        auto before = [&](int array, ScalarOp op) {
          return select(equal(first, begin), neutralElement(e.code(), op, reduction_->dtype),
                        load(placeOf(array), kind, lanes));
        };
        const Val total = before(0, reduction_->op);
        if (!drifts()) return store(placeOf(0), combined(reduction_->op, reduction_->dtype, total, part));
        const LongSum sum(total, before(1, ScalarOp::Add));
        sum.add(part);
        store(placeOf(0), sum.get());
        store(placeOf(1), sum.lost());
      });
    });
    forPoints([&] { body(load(placeOf(0), kind, lanes)); });
  }

  /// See NestLayout::foldsRows. It combines in the order of foldLanes.
  Val totalsOfRows(Evaluator& e, Val begin, Val end) const {
    const Kind kind = registerKindOf(reduction_->dtype);
    const int inner = static_cast<int>(nest_.loops.size()) - 1;
    const int rows = e.lanesFor(nest_.loops.back());
    const int width = e.lanesFor(reduction_->dims.back());
    const Val memory = e.code().stack(int64_t{rows} * width * bytesOf(kind));
    const Val first = e.inFirstLane(e.scope().indices(nest_.loops).back());
    e.code().loop(min(e(nest_.loops.back()) - first, rows), [&](Val row) {
      e.atLanes({.position = inner, .extent = nest_.loops.back(), .lanes = 1}, first + row, {},
                [&] { store(advance(memory, row * width, kind), e.totalsInLanes(reduction_, begin, end)); });
    });
    std::vector<Val> vectors;
    for (int k = 0; k < width; ++k) vectors.push_back(load(advance(memory, k * rows, kind), kind, rows));
    for (int half = width / 2; half > 0; half /= 2) {
      std::array<std::vector<int>, 2> halves;
      for (int lane = 0; lane < 2 * rows; ++lane) halves[lane / half % 2].push_back(lane);
      for (int k = 0; k < half; ++k) {
        auto take = [&](int side) { return pickLanes(vectors[2 * k], vectors[2 * k + 1], halves[side]); };
        const Val low = take(0);
        vectors[k] = combined(reduction_->op, reduction_->dtype, low, take(1));
      }
    }
    return vectors[0];
  }

  bool drifts() const { return reduction_->op == ScalarOp::Add && isFloat(reduction_->dtype); }
  Dim offset(Evaluator& e) const { return flatten(e.scope().indices(nest_.loops), nest_.loops); }
  Val resultsOf(Evaluator& e, Val part) const {
    return advance(e.commonMemory(), part * e(elementCount(nest_.loops)), registerKindOf(reduction_->dtype));
  }
  void storeResult(Evaluator& e, Val total) const {
    e.inBlock([&] {
      e.define(reduction_, total);
      e.store(nest_.store);
    });
  }

  NestSpec nest_;
  NestLayout layout_;
  Expr reduction_;
  Dim parts_;
};

}  // namespace

Expr onlyReductionOf(const NestSpec& nest) {
  std::vector<Expr> reductions;
  forEachNode(nest.store.value, [&](Expr node) {
    if (node->kind == ExprKind::Reduce) reductions.push_back(node);
  });
  const IndexSet allLoops = indexBit(static_cast<int>(nest.loops.size())) - 1;
  return nest.rowBytes == 0 && reductions.size() == 1 && reductions[0]->indices == allLoops ? reductions[0] : nullptr;
}

std::vector<Stage> withTunedReduction(Stage plain, const NestSpec& nest, NestLayout layout) {
  Expr reduction = onlyReductionOf(nest);
  if (reduction == nullptr) return {plain};
  const bool streams = layout.hasLanes && layout.isWide && !provablyAtMost(reduction->dims[0], tuning::kStreamedRows) &&
                       !provablyAtMost(nest.loops.back(), 2 * tuning::kReducedResultsInItem);
  if (streams) {
    layout.block = tuning::kStreamedColumns;
    layout.items.back() = ceilDiv(nest.loops.back(), layout.block);
  }
  const SplitReduction split(nest, layout, reduction);
  if (split.parts() == 1 && !streams && !layout.foldsRows) return {plain};

  const Dim items = elementCount(layout.items);
  const Stage join = {.name = "joining",
                      .plan = {.items = items * isLess(1, split.parts()),
                               .bytes = split.commonBytes(),
                               .commonBytes = split.commonBytes()},
                      .code = CpuCode{[split](Evaluator& e) { split.emitJoin(e); }},
                      .sizes = {split.parts()}};
  plain.plan.items = items * split.parts();
  plain.plan.commonBytes = split.commonBytes();
  plain.code = CpuCode{[split](Evaluator& e) { split.emitParts(e); }};
  plain.sizes = {split.parts()};
  return {plain, join};
}

}  // namespace vmx::compiler
