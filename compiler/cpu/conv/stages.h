#pragma once

#include "compiler/cpu/evaluator.h"
#include "compiler/cpu/planning.h"
#include "compiler/cpu/shares.h"
#include "compiler/ir/ops.h"

// What the schedules of a convolution on the CPU have in common.
namespace vmx::compiler {

/// The plans of the stages below lack these estimates.
void addCostOf(const ConvSpec& conv, LaunchPlan& plan);

Stage directStage(const ConvSpec& conv, const StageContext& context);
/// Its items are `blocks` even shares of the pixels, each within tuning::kPixelsInItem, then the groups, and then the
/// panels.
Stage directStage(const ConvSpec& conv, Dim blocks, const StageContext& context);

struct WinogradStage {
  Stage stage;
  /// The condition under which it is expected to be faster than the direct one.
  Dim pays;
};
/// Whether the window is 3x3 and takes every step.
bool suitsWinograd(const op::Window& window);
/// What Winograd's algorithms need and the convolution lacks. Empty if they serve it.
std::string obstacleToWinograd(const ConvSpec& conv, const StageContext& context);
WinogradStage winogradStage(const ConvSpec& spec, const StageContext& context);

/// The place of the `number`th point of `extents` in row-major order.
std::vector<Val> digitsOf(Evaluator& e, Val number, const Shape& extents);

}  // namespace vmx::compiler
