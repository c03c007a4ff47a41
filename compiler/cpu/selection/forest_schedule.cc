// A work item takes a block of rows through one part of the forest, in one of two ways. Each row may walk down its own
// path. Or vectors of rows sweep through all nodes of a tree from the root down, and a lane moves on at the node where
// it stands. That does more tests, but as in QuickScorer (Lucchese et al.) needs no load that depends on one.

#include "compiler/codegen/elements.h"
#include "compiler/codegen/forest.h"
#include "compiler/cpu/schedules.h"
#include "compiler/ir/ops.h"

namespace vmx::compiler {
namespace {

/// Enough to pay for fetching a group's nodes, and few enough that their keys stay in the cache beside those.
constexpr int64_t kWalkingRows = 256;
constexpr int64_t kSweepingRows = 64;
/// Enough to hide the latency of a lane's move.
constexpr int kSweepingVectors = 4;
/// Sweeping is the faster way up to about this many nodes in a tree for each lane of a vector.
constexpr int64_t kSweptNodesPerLane = 5;

class Sweeper {
 public:
  Sweeper(Evaluator& e, const ForestSpec& forest)
      : e_(e), code_(e.code()), forest_(forest), lanes_(e.lanesFor(kSweepingRows)) {}

  /// Copies a block's keys into the scratch, column by column. The last row stands in for those past it.
  void transposeKeys(Val begin) const {
    const Val columns = e_(forest_.columns);
    code_.loop(code_.integer(kSweepingRows), [&](Val row) {
      const Val keys =
          advance(e_.buffer(forest_.keysBuffer), min(begin + row, e_(forest_.rows) - 1) * columns, Kind::I32);
      code_.loop(columns, [&](Val column) {
        store(advance(e_.scratch(), column * kSweepingRows + row, Kind::I32),
              load(advance(keys, column, Kind::I32), Kind::I32));
      });
    });
  }

  void sweepPart(Val part, Val begin) const {
    const Val count = min(e_(forest_.rows) - begin, kSweepingRows);
    const Val trees = e_(forest_.trees[1] * forest_.trees[2]);
    const Val totals = advance(e_.buffer(0), part * e_(forest_.rows) + begin, Kind::F64);
    code_.loop(0, count, lanes_ * kSweepingVectors, [&](Val first) {
      std::vector<Variable> sums;
      for (int k = 0; k < kSweepingVectors; ++k)
        sums.emplace_back(splat(neutralElement(code_, forest_.combine, DType::F64), lanes_));
      code_.loop(trees, [&](Val tree) {
        const std::vector<Val> places =
            sweepTree(advance(e_.buffer(forest_.rootsBuffer), (part * trees + tree) * 2, Kind::I32), first);
        const Val values = advance(e_.buffer(forest_.valuesBuffer), e_(forest_.leaves), Kind::F64);
        for (int k = 0; k < kSweepingVectors; ++k) {
          const Val reached = load(advance(values, places[k] >> 2, Kind::F64), Kind::F64, lanes_);
          sums[k].set(combined(forest_.combine, DType::F64, sums[k].get(), reached));
        }
      });
      for (int k = 0; k < kSweepingVectors; ++k) {
        const Val row = first + k * lanes_;
        store(advance(totals, row, Kind::F64), sums[k].get(), e_.lanesBefore(row, count, lanes_));
      }
    });
  }

 private:
  static constexpr int kFields = op::Forest::kFields;
  static_assert(kFields == 1 << 2);

  /// The leaves that the rows from `first` on reach.
  std::vector<Val> sweepTree(Val root, Val first) const {
    auto field = [](Val row, int number) { return load(advance(row, number, Kind::I32), Kind::I32); };
    const Val nodes = advance(e_.buffer(forest_.nodesBuffer), e_(forest_.leaves * kFields), Kind::I32);
    const Val top = field(root, 0);
    std::vector<Variable> places;
    for (int k = 0; k < kSweepingVectors; ++k) places.emplace_back(splat(top, lanes_));
    code_.loop(0, convert(top - field(root, 1), Kind::I64) + 1, kFields, [&](Val distance) {
      const Val place = convert(top, Kind::I64) - distance;
      const Val node = advance(nodes, place, Kind::I32);
      const Val keys = advance(e_.scratch(), convert(field(node, 1), Kind::I64) * kSweepingRows + first, Kind::I32);
      const Val low = splat(field(node, 2), lanes_);
      const Val high = low + field(node, 3);
      for (int k = 0; k < kSweepingVectors; ++k) {
        const Val next =
            select(field(node, 0) < load(advance(keys, k * lanes_, Kind::I32), Kind::I32, lanes_), high, low);
        places[k].set(select(equal(places[k].get(), convert(place, Kind::I32)), next, places[k].get()));
      }
    });
    std::vector<Val> leaves;
    for (const Variable& place : places) leaves.push_back(place.get());
    return leaves;
  }

  Evaluator& e_;
  Code& code_;
  const ForestSpec& forest_;
  int lanes_;
};

Stage walkingStage(const ForestSpec& forest, Dim isChosen) {
  const Shape items = {forest.trees[0], ceilDiv(forest.rows, kWalkingRows)};
  LaunchPlan plan = costOf(forest);
  plan.items = elementCount(items) * isChosen;
  return {"", plan, CpuCode{[=](Evaluator& e) {
            constexpr int kLanes = 4;
            e.forItems(items, [&](std::span<const Val> item) {
              const Val begin = item[1] * kWalkingRows;
              walkForest(e, forest, item[0], begin, min(begin + kWalkingRows, e(forest.rows)), kLanes);
            });
          }}};
}

Stage sweepingStage(const ForestSpec& forest, Dim isChosen) {
  const Shape items = {ceilDiv(forest.rows, kSweepingRows), forest.trees[0]};
  LaunchPlan plan = costOf(forest);
  plan.items = elementCount(items) * isChosen;
  plan.scratchBytes = forest.columns * kSweepingRows * bytesOf(DType::I32);
  return {"sweeping", plan, CpuCode{[=](Evaluator& e) {
            e.code().markInnerLoops();
            const Sweeper sweeper(e, forest);
            const Variable transposed(e.code().integer(-1));
            e.forItems(items, [&](std::span<const Val> item) {
              const Val begin = item[0] * kSweepingRows;
              e.code().when(~equal(transposed.get(), begin), [&] { sweeper.transposeKeys(begin); });
              transposed.set(begin);
              sweeper.sweepPart(item[1], begin);
            });
          }}};
}

}  // namespace

std::vector<Stage> planCpuStages(const ForestSpec& forest, const StageContext& context) {
  constexpr int64_t kMostLanes = 16;
  const Dim nodesPerLane = ceilDiv(forest.nodes, elementCount(forest.trees) * kSweptNodesPerLane);
  if (forest.keyType != DType::I32 || forest.width != 1 || nodesPerLane.constant() > kMostLanes)
    return {walkingStage(forest, 1)};
  const Dim sweeps =
      both(isAtMost(nodesPerLane, context.lanes()), isAtMost(context.lanes() * kSweepingVectors, 2 * forest.rows));
  return {walkingStage(forest, isNot(sweeps)), sweepingStage(forest, sweeps)};
}

}  // namespace vmx::compiler
