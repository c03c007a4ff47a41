#include "compiler/cuda/schedules.h"

#include "compiler/ir/ops.h"

namespace vmx::compiler::cuda {

Stage onlyIf(Dim condition, Stage stage) {
  stage.plan.items = select(condition, stage.plan.items, 0);
  return stage;
}

std::vector<Stage> eitherOf(Dim condition, std::vector<Stage> then, const std::vector<Stage>& otherwise) {
  for (Stage& stage : then) stage = onlyIf(condition, stage);
  for (const Stage& stage : otherwise) then.push_back(onlyIf(isNot(condition), stage));
  return then;
}

Stage threadStage(std::string name, const Shape& points, LaunchPlan plan, std::function<void(Evaluator&)> emit) {
  constexpr int kThreads = 128;
  plan.items = ceilDiv(elementCount(points), kThreads);
  return {std::move(name), plan, CudaCode{.threads = kThreads, .emit = std::move(emit)}};
}

std::vector<Stage> stagesOf(const KernelSpec& spec, const StageContext& context) {
  return std::visit(
      Overloaded{[&](const auto& family) { return planStages(family, context); },
                 [](const PipelineSpec&) -> std::vector<Stage> { throw InternalError("CUDA has no pipelines"); }},
      spec);
}

}  // namespace vmx::compiler::cuda
