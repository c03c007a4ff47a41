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
};

NestLayout layoutOf(const NestSpec& nest) {
  if (nest.loops.empty()) return {};
  const int inner = static_cast<int>(nest.loops.size()) - 1;
  int64_t block = kBlock;
  bool hasLanes = true;
  bool isWide = false;
  forEachNode(nest.store.value, [&](Expr node) {
    if (node->kind != ExprKind::Reduce) return;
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
  return {replaced(nest.loops, inner, blocks), true, block, isWide};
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
    e.at(0, item.first(inner), [&] { e.forLanes(span, {nest.store.value}, [&](Val) { e.store(nest.store); }); });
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
