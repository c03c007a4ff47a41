// A thread takes one row through one part of the forest.

#include "compiler/codegen/forest.h"
#include "compiler/cuda/schedules.h"

namespace vmx::compiler::cuda {

std::vector<Stage> planStages(const ForestSpec& forest, const StageContext& context) {
  const Shape points = {forest.trees[0], forest.rows};
  const Index at = context.scope.indices(points);
  return {threadStage("", points, costOf(forest), [=](Evaluator& e) {
    e.forPoint(points, [&] { walkForest(e, forest, e(at[0]), e(at[1]), e(at[1]) + 1, 1); });
  })};
}

}  // namespace vmx::compiler::cuda
