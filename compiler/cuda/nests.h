#pragma once

#include <optional>

#include "compiler/cuda/schedules.h"

// The schedules among which a nest chooses. Their nests use no row buffer.
namespace vmx::compiler::cuda {

/// A thread for each vector of results. It does its reductions alone.
Stage pointwiseStage(const NestSpec& nest);
/// None unless the nest reads memory best along another loop than it writes.
std::optional<Stage> transposingStage(const NestSpec& nest);
/// For a nest with reductions.
std::vector<Stage> reductionStages(const NestSpec& nest, const StageContext& context);
/// The same, if neighbouring results are known to read neighbouring elements. A step of the reduction has `terms`.
std::vector<Stage> sideBySideStages(const NestSpec& nest, int64_t terms, const StageContext& context);
/// Whether it reduces a window that is small and of a fixed size, as a depthwise convolution does.
bool isWindow(const NestSpec& nest);

}  // namespace vmx::compiler::cuda
