// No result depends on timing. Only updates on one line along the axis can meet. Where lines are short or many, a
// thread goes along each. Otherwise updates that replace first settle which is the last for each place. Those that
// combine meet in integers (scatter_totals.cc) if they are many, and else go a warp at a time, those that meet taking
// turns.

#include "compiler/cuda/scatter.h"

namespace vmx::compiler::cuda {
namespace {

constexpr int64_t kLongestScatterForThread = 16;
constexpr int64_t kLongestScatterForWarp = 256;
constexpr int64_t kManyLines = 16384;

Shape linesOf(const ScatterSpec& scatter) { return replaced(scatter.loops, scatter.axis, 1); }

void emitSerial(Evaluator& e, const ScatterSpec& scatter) {
  e.forPoint(linesOf(scatter), [&] {
    e.code().loop(e(scatter.loops[scatter.axis]), [&](Val step) {
      e.at(scatter.axis, step, [&] { atPosition(e, scatter, [&] { e.store(scatter.store); }); });
    });
  });
}

void emitInTurns(Evaluator& e, const ScatterSpec& scatter) {
  Code& code = e.code();
  const Val steps = e(scatter.loops[scatter.axis]);
  const Val lanesBelow = (code.integer(1, Kind::I32) << convert(e.laneInWarp(), Kind::I32)) - 1;
  e.at(0, e.pointOf(e.block(), linesOf(scatter)), [&] {
    code.loop(0, steps, kWarp, [&](Val first) {
      const Val step = first + e.laneInWarp();
      e.at(scatter.axis, min(step, steps - 1), [&] {
        const Val position = e(scatter.position);
        const Val turn = countOnes(lanesMatching(position) & lanesBelow);
        const Variable wait(select(step < steps, turn, -1));
        code.loopWhile([&] { return ~equal(ballot(wait.get() >= 0), 0); },
                       [&] {
                         e.when(equal(wait.get(), 0), [&] { atPosition(e, scatter, [&] { e.store(scatter.store); }); });
                         wait.set(wait.get() - 1);
                         syncWarp(code);
                       });
      });
    });
  });
}

/// The scratch holds, for each place that is updated, the last step that wants it. Lines with the same positions share.
std::vector<Stage> claimingStages(const ScatterSpec& scatter, const LaunchPlan& cost, ShapeScope& scope) {
  Shape claimants = scatter.loops;
  Index at = scope.indices(scatter.loops);
  const Dim step = at[scatter.axis];
  for (int loop = 0; loop < std::ssize(claimants); ++loop) {
    if (loop == scatter.axis || scatter.position->uses(loop)) continue;
    claimants[loop] = 1;
    at[loop] = 0;
  }
  const Shape places = replaced(claimants, scatter.axis, scatter.extent);
  const Dim place = flatten(replaced(at, scatter.axis, scope.index(position::kGathered, scatter.extent)), places);
  auto stage = [&](const char* name, const Shape& points, LaunchPlan plan,
                   void (*use)(Evaluator&, const Store&, Val, Val)) {
    plan.scratchBytes = elementCount(places) * bytesOf(DType::I64);
    return threadStage(name, points, plan, [=](Evaluator& e) {
      e.forPoint(points, [&] {
        atPosition(e, scatter, [&] {
          const Val claim = advance(e.scratch(), e(place), Kind::I64);
          use(e, scatter.store, claim, e(step));
        });
      });
    });
  };
  return {stage("clear", claimants, {},
                [](Evaluator& e, const Store&, Val claim, Val) { atomicExchange(claim, e.code().integer(0)); }),
          stage("claim", claimants, {}, [](Evaluator&, const Store&, Val claim, Val own) { atomicMax(claim, own); }),
          stage("write", scatter.loops, cost, [](Evaluator& e, const Store& update, Val claim, Val own) {
            e.when(equal(load(claim, Kind::I64), own), [&] { e.store(update); });
          })};
}

}  // namespace

void atPosition(Evaluator& e, const ScatterSpec& scatter, const Evaluator::Body& body) {
  const Val position = e(scatter.position);
  e.when(e.isSound(), [&] { e.at(position::kGathered, position, body); });
}

std::vector<Stage> planStages(const ScatterSpec& scatter, const StageContext& context) {
  if (elementCount(scatter.loops) == 0) return {};
  LaunchPlan cost = costOf(scatter);
  const Dim lines = elementCount(linesOf(scatter));
  const Dim isSerial =
      either(isAtMost(scatter.loops[scatter.axis], kLongestScatterForThread), isAtMost(kManyLines, lines));
  const Stage serial = threadStage("thread", linesOf(scatter), cost, [=](Evaluator& e) { emitSerial(e, scatter); });

  bool combines = false;
  forEachNode(scatter.store.value, [&](Expr node) { combines |= node->kind == ExprKind::Load && node->slot == 0; });
  if (!combines) return eitherOf(isSerial, {serial}, claimingStages(scatter, cost, context.scope));
  cost.items = lines;
  const Stage inTurns = {"warp", cost,
                         CudaCode{.threads = kWarp, .emit = [=](Evaluator& e) { emitInTurns(e, scatter); }}};
  const std::vector<Stage> totals = totallingStages(scatter, context);
  const Dim areFew = totals.empty() ? 1 : isAtMost(scatter.loops[scatter.axis], kLongestScatterForWarp);
  return eitherOf(isSerial, {serial}, eitherOf(areFew, {inTurns}, totals));
}

}  // namespace vmx::compiler::cuda
