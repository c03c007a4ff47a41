// A nest runs its innermost loop along the lanes, in blocks that are the work items. A reduction that reads memory
// best along its own axis takes the lanes instead.
//
// A long reduction to few results is cut into parts, and a second stage joins them. Their number follows from the sizes
// alone, so the result does not depend on the threads.

#include "compiler/codegen/elements.h"
#include "compiler/codegen/long_sum.h"
#include "compiler/cpu/loops/nest_forms.h"
#include "compiler/cpu/schedules.h"
#include "compiler/cpu/tuning.h"
#include "compiler/shape/proof.h"

namespace vmx::compiler {
namespace {

struct NestLayout {
  Shape items;
  bool hasLanes = false;
  int64_t block = 0;  // 0 if an item is a whole row
  /// Several vectors go through a long reduction together, so that its additions do not wait for one another.
  bool isWide = false;
  /// The loops from here on share their reductions, as the parts of a norm's row do, and so lie within one item.
  int firstSharing = 0;
};

NestLayout layoutOf(const NestSpec& nest) {
  if (nest.loops.empty()) return {};
  const int inner = static_cast<int>(nest.loops.size()) - 1;
  int64_t block = tuning::kElementsInItem;
  bool hasLanes = true;
  bool isWide = false;
  std::optional<IndexSet> reducedFor;
  forEachNode(nest.store.value, [&](Expr node) {
    if (node->kind != ExprKind::Reduce) return;
    reducedFor = reducedFor.value_or(0) | node->indices;
    if (!node->uses(inner)) {
      block = 0;
      return;
    }
    block = std::min(block, tuning::kReducedResultsInItem);
    const int reduced = position::kReduction + static_cast<int>(node->dims.size()) - 1;
    const bool isShort = provablyLess(node->dims.back(), tuning::kShortestReducedVector);
    isWide = !isShort && nest.loops[inner].isConstant() && contiguousLoads(node, inner) > 0;
    if (nest.rowBytes != 0 || (!isShort && contiguousLoads(node, reduced) > contiguousLoads(node, inner))) {
      hasLanes = false;
    }
  });
  if (!hasLanes) return {nest.loops};
  const Dim blocks = block == 0 ? min(nest.loops[inner], 1) : ceilDiv(nest.loops[inner], block);
  NestLayout layout = {replaced(nest.loops, inner, blocks), true, block, isWide, inner};
  while (reducedFor && layout.firstSharing > 0 && *reducedFor < indexBit(layout.firstSharing - 1)) {
    Dim& items = layout.items[--layout.firstSharing];
    items = min(items, 1);
  }
  return layout;
}

Shape itemsOf(const NestSpec&, const NestLayout& layout) { return layout.items; }

/// Runs `body` with the nest's loop variables bound to each point or vector of a work item.
void forPointsOf(Evaluator& e, const NestSpec& nest, const NestLayout& layout, std::span<const Val> item,
                 const std::vector<Expr>& hoisted, const Evaluator::Body& body) {
  if (!layout.hasLanes) return e.at(0, item, body);
  const int inner = static_cast<int>(item.size()) - 1;
  Evaluator::Span span = {.position = inner, .extent = nest.loops[inner], .lanes = e.lanesFor(nest.loops[inner])};
  if (layout.isWide)
    span.lanes = e.lanesFor(ceilDiv(span.extent, tuning::kVectorsInReduction)) * tuning::kVectorsInReduction;
  if (layout.block != 0 && layout.items[inner] != 1) {
    span.begin = item[inner] * layout.block;
    span.end = min(span.begin + layout.block, e(span.extent));
  }
  const std::function<void(int)> emitLoop = [&](int loop) {
    if (loop == inner) return e.forLanes(span, hoisted, [&](Val) { body(); });
    for (Expr expr : hoisted) e.hoist(expr, indexBit(inner + 1) - indexBit(loop));
    e.code().loop(e(nest.loops[loop]), [&](Val step) { e.at(loop, step, [&] { emitLoop(loop + 1); }); });
  };
  e.at(0, item.first(layout.firstSharing), [&] { emitLoop(layout.firstSharing); });
}

void emitNest(Evaluator& e, const NestSpec& nest, const NestLayout& layout) {
  e.forItems(layout.items, [&](std::span<const Val> item) {
    forPointsOf(e, nest, layout, item, {nest.store.value}, [&] { e.store(nest.store); });
  });
}

std::variant<WindowNest, TransposingNest, NestLayout> formOf(const NestSpec& nest) {
  if (const auto window = asWindowNest(nest)) return *window;
  if (const auto transposing = asTransposingNest(nest)) return *transposing;
  return layoutOf(nest);
}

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
      forPointsOf(e, nest_, layout_, item.first(item.size() - 1), {}, [&] {
        const Val part = e.partOfReduction(reduction_, begin, end);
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
        const bool drifts = reduction_->op == ScalarOp::Add && isFloat(kind);
        const LongSum sum(splat(e.code().integer(0, kind), first.lanes()));
        const Variable total(first);
        if (drifts) sum.add(first);
        e.code().loop(1, e(parts_), 1, [&](Val number) {
          e.inBlock([&] {
            const Val part = partOf(number);
            drifts ? sum.add(part) : total.set(combined(reduction_->op, reduction_->dtype, total.get(), part));
          });
        });
        storeResult(e, drifts ? sum.get() : total.get());
      });
    });
  }

 private:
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

/// Null unless the nest has just one, which gives each point a result of its own.
Expr onlyReductionOf(const NestSpec& nest) {
  std::vector<Expr> reductions;
  forEachNode(nest.store.value, [&](Expr node) {
    if (node->kind == ExprKind::Reduce) reductions.push_back(node);
  });
  const IndexSet allLoops = indexBit(static_cast<int>(nest.loops.size())) - 1;
  return nest.rowBytes == 0 && reductions.size() == 1 && reductions[0]->indices == allLoops ? reductions[0] : nullptr;
}

}  // namespace

std::vector<Stage> planCpuStages(const NestSpec& nest, const StageContext&) {
  const auto form = formOf(nest);
  Stage stage = {.plan = costOf(nest.store.value, nest.loops)};
  stage.plan.items = elementCount(std::visit([&](const auto& each) { return itemsOf(nest, each); }, form));
  stage.plan.scratchBytes = nest.rowBytes;
  stage.code = CpuCode{[=](Evaluator& e) { std::visit([&](const auto& each) { emitNest(e, nest, each); }, form); }};
  Expr reduction = std::holds_alternative<NestLayout>(form) ? onlyReductionOf(nest) : nullptr;
  if (reduction == nullptr) return {stage};

  const SplitReduction split(nest, std::get<NestLayout>(form), reduction);
  if (split.parts() == 1) return {stage};
  const Stage join = {.name = "joining",
                      .plan = {.items = stage.plan.items * isLess(1, split.parts()),
                               .bytes = split.commonBytes(),
                               .commonBytes = split.commonBytes()},
                      .code = CpuCode{[split](Evaluator& e) { split.emitJoin(e); }},
                      .sizes = {split.parts()}};
  stage.plan.items = stage.plan.items * split.parts();
  stage.plan.commonBytes = split.commonBytes();
  stage.code = CpuCode{[split](Evaluator& e) { split.emitParts(e); }};
  stage.sizes = {split.parts()};
  return {stage, join};
}

}  // namespace vmx::compiler
