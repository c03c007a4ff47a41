// A nest runs its innermost loop along the lanes, in blocks that are the work items. A reduction that reads memory
// best along its own axis takes the lanes instead.

#include "compiler/cpu/lane_pattern.h"
#include "compiler/cpu/loops/nest_forms.h"
#include "compiler/cpu/loops/nest_layout.h"
#include "compiler/cpu/schedules.h"
#include "compiler/cpu/tuning.h"
#include "compiler/kernel/loop_shaping.h"
#include "compiler/shape/proof.h"

namespace vmx::compiler {
namespace {

/// Whether the short loop before the innermost picks one of the channels of a pixel. Its steps then share cache lines.
bool separatesPlanes(const NestSpec& nest) {
  const int planes = static_cast<int>(nest.loops.size()) - 2;
  return planes >= 0 && provablyAtMost(nest.loops[planes], tuning::kLongestShuffledStride) &&
         contiguousLoads(nest.store.value, planes) > contiguousLoads(nest.store.value, planes + 1);
}

/// Whether a reduction's last axis, at `reduced`, suits the lanes better than the nest's innermost loop.
bool readsBetterAlong(Expr reduction, int reduced, const NestSpec& nest) {
  const int inner = static_cast<int>(nest.loops.size()) - 1;
  auto score = [&](int position, Dim extent) {
    return std::pair(-gathersAlong(reduction, position, extent), contiguousLoads(reduction, position));
  };
  return score(reduced, reduction->dims.back()) > score(inner, nest.loops.back());
}

bool hasShortRows(const NestSpec& nest) {
  Expr reduction = onlyReductionOf(nest);
  return reduction != nullptr && bitsOf(reduction->dtype) >= 32 &&
         !provablyAtMost(nest.loops.back(), tuning::kMostDots) &&
         !provablyLess(tuning::kLongestFoldedRow, elementCount(reduction->dims));
}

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
    isWide = !isShort && contiguousLoads(node, inner) > 0;
    if (nest.rowBytes != 0 || (!isShort && readsBetterAlong(node, reduced, nest))) hasLanes = false;
  });
  if (!hasLanes && hasShortRows(nest)) {
    return {.items = replaced(nest.loops, inner, ceilDiv(nest.loops[inner], kWidestVector)),
            .hasLanes = true,
            .block = kWidestVector,
            .firstSharing = inner,
            .foldsRows = true};
  }
  if (!hasLanes) return {nest.loops};
  const Dim blocks = block == 0 ? min(nest.loops[inner], 1) : ceilDiv(nest.loops[inner], block);
  NestLayout layout = {replaced(nest.loops, inner, blocks), true, block, isWide, inner};
  while (reducedFor && layout.firstSharing > 0 && *reducedFor < indexBit(layout.firstSharing - 1)) {
    Dim& items = layout.items[--layout.firstSharing];
    items = min(items, 1);
  }
  if (!reducedFor && separatesPlanes(nest)) layout.items[--layout.firstSharing] = 1;
  return layout;
}

Shape itemsOf(const NestSpec&, const NestLayout& layout) { return layout.items; }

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

Stage stageOf(const NestSpec& nest) {
  const auto form = formOf(nest);
  constexpr std::array kNames = {"window", "transposing", ""};
  Stage stage = {.name = kNames[form.index()], .plan = costOf(nest.store.value, nest.loops)};
  stage.plan.items = elementCount(std::visit([&](const auto& each) { return itemsOf(nest, each); }, form));
  stage.plan.scratchBytes = nest.rowBytes != 0 ? nest.rowBytes + Evaluator::kRowSlackBytes : 0;
  stage.code = CpuCode{[=](Evaluator& e) { std::visit([&](const auto& each) { emitNest(e, nest, each); }, form); }};
  return stage;
}

bool isSizeOfInput(Dim size) {
  return size.kind() == DimKind::Symbol && size.node()->scope->symbols()[size.node()->number].isInput;
}

/// A transpose that moves a batch last would store single elements if that is 1, as it often is.
std::vector<Stage> withStagesForOne(Stage general, NestSpec nest, const StageContext& context) {
  const Dim symbol = nest.loops.back();
  const Dim isOne = isEqual(symbol, 1);
  auto asOne = [&](Dim dim) {
    return substitute(
        dim, [&](const DimNode& leaf) { return &leaf == symbol.node() ? std::optional(Dim(1)) : std::nullopt; });
  };
  for (Dim& extent : nest.loops) extent = asOne(extent);
  const Index at = context.scope.indices(nest.loops);
  auto change = [&](Dim dim) { return asOne(substituteIndices(dim, at)); };
  nest.store = {nest.store.buffer, change(nest.store.offset), context.pool.mapDims(nest.store.value, change)};
  Stage single = stageOf(shapeLoops(std::move(nest), context.scope, context.pool));
  single.name += single.name.empty() ? "single" : "_single";
  single.plan.items = select(isOne, single.plan.items, 0);
  general.plan.items = select(isOne, 0, general.plan.items);
  return {general, single};
}

/// Plain scalar loops, for a nest that runs once. None if it is too large for that, or its sums would be ordered
/// otherwise.
std::optional<Stage> unoptimizedStage(const NestSpec& nest) {
  bool reduces = false;
  forEachNode(nest.store.value, [&](Expr node) { reduces = reduces || node->kind == ExprKind::Reduce; });
  if (reduces || nest.loops.empty() || !provablyAtMost(elementCount(nest.loops), tuning::kMostUnoptimizedElements)) {
    return std::nullopt;
  }
  auto emit = [nest](Evaluator& e) {
    const std::function<void(int)> emitLoop = [&](int loop) {
      if (loop == std::ssize(nest.loops)) return e.store(nest.store);
      e.hoist(nest.store.value, indexBit(position::kReduction) - indexBit(loop));
      e.code().loop(e(nest.loops[loop]), [&](Val step) { e.at(loop, step, [&] { emitLoop(loop + 1); }); });
    };
    emitLoop(0);
  };
  return Stage{.plan = {.items = min(elementCount(nest.loops), 1)}, .code = CpuCode{emit, false}};
}

}  // namespace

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

std::vector<Stage> planCpuStages(const NestSpec& nest, const StageContext& context) {
  if (const std::optional<Stage> quick = context.runsOnce ? unoptimizedStage(nest) : std::nullopt) return {*quick};
  Stage stage = stageOf(nest);
  const auto form = formOf(nest);
  if (std::holds_alternative<TransposingNest>(form) && isSizeOfInput(nest.loops.back())) {
    return withStagesForOne(std::move(stage), nest, context);
  }
  const auto* layout = std::get_if<NestLayout>(&form);
  return layout != nullptr ? withTunedReduction(std::move(stage), nest, *layout) : std::vector{stage};
}

}  // namespace vmx::compiler
