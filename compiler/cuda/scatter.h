#pragma once

#include "compiler/cuda/schedules.h"

namespace vmx::compiler::cuda {

/// Runs `body` with the update's position bound, unless a fault has been met.
void atPosition(Evaluator& e, const ScatterSpec& scatter, const Evaluator::Body& body);

/// For a scatter that combines: a thread for each update. None for products and for sums of float64.
std::vector<Stage> totallingStages(const ScatterSpec& scatter, const StageContext& context);

}  // namespace vmx::compiler::cuda
