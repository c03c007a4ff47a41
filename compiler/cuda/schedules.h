#pragma once

#include <vector>

#include "compiler/cuda/evaluator.h"
#include "compiler/kernel/stage.h"

// A family that has no planStages here runs on the host, between copies.
namespace vmx::compiler::cuda {

/// Plans aim to fill this many multiprocessors, those of an H100, on any card: so results do not depend on the card.
inline constexpr int64_t kProcessors = 132;

Stage onlyIf(Dim condition, Stage stage);
std::vector<Stage> eitherOf(Dim condition, std::vector<Stage> then, const std::vector<Stage>& otherwise);
/// A stage with a thread for each of `points`. `plan` lacks only the items.
Stage threadStage(std::string name, const Shape& points, LaunchPlan plan, std::function<void(Evaluator&)> emit);

}  // namespace vmx::compiler::cuda
