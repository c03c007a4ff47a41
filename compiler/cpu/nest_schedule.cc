// A nest runs its innermost loop along the lanes, in blocks that are the work items. A reduction that reads memory
// best along its own axis takes the lanes instead.

#include "compiler/cpu/nest_forms.h"
#include "compiler/cpu/schedules.h"
#include "compiler/shape/proof.h"

namespace vmx::compiler {
namespace {

constexpr int64_t kBlock = 2048;
constexpr int64_t kReducingBlock = 64;
constexpr int kWideVectors = 4;
constexpr int64_t kShortestReducedVector = 8;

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
  int64_t block = kBlock;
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
    block = std::min(block, kReducingBlock);
    const int reduced = position::kReduction + static_cast<int>(node->dims.size()) - 1;
    const bool isShort = provablyLess(node->dims.back(), kShortestReducedVector);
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

void emitNest(Evaluator& e, const NestSpec& nest, const NestLayout& layout) {
  e.forItems(layout.items, [&](std::span<const Val> item) {
    if (!layout.hasLanes) return e.at(0, item, [&] { e.store(nest.store); });
    const int inner = static_cast<int>(item.size()) - 1;
    Evaluator::Span span = {.position = inner, .extent = nest.loops[inner], .lanes = e.lanesFor(nest.loops[inner])};
    if (layout.isWide) span.lanes = e.lanesFor(ceilDiv(span.extent, kWideVectors)) * kWideVectors;
    if (layout.block != 0 && layout.items[inner] != 1) {
      span.begin = item[inner] * layout.block;
      span.end = min(span.begin + layout.block, e(span.extent));
    }
    const std::function<void(int)> emitLoop = [&](int loop) {
      if (loop == inner) return e.forLanes(span, {nest.store.value}, [&](Val) { e.store(nest.store); });
      e.hoist(nest.store.value, indexBit(inner + 1) - indexBit(loop));
      e.code().loop(e(nest.loops[loop]), [&](Val step) { e.at(loop, step, [&] { emitLoop(loop + 1); }); });
    };
    e.at(0, item.first(layout.firstSharing), [&] { emitLoop(layout.firstSharing); });
  });
}

std::variant<WindowNest, TransposingNest, NestLayout> formOf(const NestSpec& nest) {
  if (const auto window = asWindowNest(nest)) return *window;
  if (const auto transposing = asTransposingNest(nest)) return *transposing;
  return layoutOf(nest);
}

}  // namespace

LaunchPlan planLaunch(const NestSpec& nest) {
  LaunchPlan plan = costOf(nest.store.value, nest.loops);
  plan.items = elementCount(std::visit([&](const auto& form) { return itemsOf(nest, form); }, formOf(nest)));
  plan.scratchBytes = nest.rowBytes;
  return plan;
}

void emitSchedule(Evaluator& e, const NestSpec& nest) {
  std::visit([&](const auto& form) { emitNest(e, nest, form); }, formOf(nest));
}

}  // namespace vmx::compiler
