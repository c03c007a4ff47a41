#pragma once

#include <vector>

#include "compiler/cuda/evaluator.h"
#include "compiler/kernel/stage.h"
#include "compiler/precision.h"

namespace vmx::compiler::cuda {

struct StageContext : PlanContext {
  Precision precision = Precision::Tf32;

  /// The card's multiprocessors. The bounds let a model of fixed sizes drop the kernels that no card would choose.
  Dim processors() const { return clamp(scope.machineSize(MachineSize::Threads), 8, 256); }
};

std::vector<Stage> stagesOf(const KernelSpec& spec, const StageContext& context);

Stage onlyIf(Dim condition, Stage stage);
std::vector<Stage> eitherOf(Dim condition, std::vector<Stage> then, const std::vector<Stage>& otherwise);
/// A stage with a thread for each of `points`. `plan` lacks only the items.
Stage threadStage(std::string name, const Shape& points, LaunchPlan plan, std::function<void(Evaluator&)> emit);

std::vector<Stage> planStages(const NestSpec& nest, const StageContext& context);
std::vector<Stage> planStages(const ScanSpec& scan, const StageContext& context);
std::vector<Stage> planStages(const MatMulSpec& matmul, const StageContext& context);
std::vector<Stage> planStages(const ConvSpec& conv, const StageContext& context);
std::vector<Stage> planStages(const AttentionSpec& attention, const StageContext& context);
std::vector<Stage> planStages(const ScatterSpec& scatter, const StageContext& context);
std::vector<Stage> planStages(const SortSpec& sort, const StageContext& context);
std::vector<Stage> planStages(const CompactSpec& compact, const StageContext& context);
std::vector<Stage> planStages(const NmsSpec& nms, const StageContext& context);
std::vector<Stage> planStages(const ForestSpec& forest, const StageContext& context);

}  // namespace vmx::compiler::cuda
