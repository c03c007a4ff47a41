// Only updates that differ on the scattered axis alone can meet, so a work item goes along that axis in order, for one
// block of the last axis. A block that moves as a whole moves by vectors.

#include "compiler/cpu/schedules.h"

namespace vmx::compiler {
namespace {

constexpr int64_t kScatterBlock = 1024;

int lastAxisOf(const ScatterSpec& scatter) { return static_cast<int>(scatter.loops.size()) - 1; }

Shape itemsOf(const ScatterSpec& scatter) {
  const Shape blocks = replaced(scatter.loops, lastAxisOf(scatter), ceilDiv(scatter.loops.back(), kScatterBlock));
  return replaced(blocks, scatter.axis, 1);
}

}  // namespace

LaunchPlan planLaunch(const ScatterSpec& scatter) {
  LaunchPlan plan = costOf(scatter);
  plan.items = elementCount(itemsOf(scatter));
  return plan;
}

void emitSchedule(Evaluator& e, const ScatterSpec& scatter) {
  const int last = lastAxisOf(scatter);
  const Dim columns = scatter.loops.back();
  auto atPosition = [&](const Evaluator::Body& body) { e.at(position::kGathered, e(scatter.position), body); };
  auto update = [&] { e.store(scatter.store); };
  auto updateBlock = [&](Val block) {
    const Val begin = block * kScatterBlock;
    const Val end = min(begin + kScatterBlock, e(columns));
    if (scatter.position->uses(last)) {
      return e.code().loop(begin, end, 1, [&](Val column) { e.at(last, column, [&] { atPosition(update); }); });
    }
    atPosition([&] { e.forLanes({last, columns, begin, end, e.lanesFor(columns)}, {}, [&](Val) { update(); }); });
  };
  e.forItems(itemsOf(scatter), [&](std::span<const Val> item) {
    e.at(0, item, [&] {
      e.code().loop(e(scatter.loops[scatter.axis]), [&](Val step) {
        e.at(scatter.axis, step, [&] {
          if (scatter.axis == last || columns == 1) return atPosition(update);
          updateBlock(item[last]);
        });
      });
    });
  });
}

}  // namespace vmx::compiler
