#pragma once

#include <optional>

#include "compiler/cpu/evaluator.h"
#include "compiler/cpu/shares.h"

// What the schedules of a convolution on the CPU have in common.
namespace vmx::compiler {

/// The sizes of the CPU that runs a plan.
struct MachineSizes {
  explicit MachineSizes(ShapeScope& scope)
      : threads(scope.machineSize(MachineSize::Threads)),
        lanes(scope.machineSize(MachineSize::Lanes)),
        cacheBytes(scope.machineSize(MachineSize::CacheBytes)) {}

  Dim threads;
  Dim lanes;
  Dim cacheBytes;
};

/// The plans of the stages below lack these estimates.
void addCostOf(const ConvSpec& conv, LaunchPlan& plan);

Stage directStage(const ConvSpec& conv, const StageContext& context);
/// Its items are the groups, then `blocks` even shares of the pixels, of at most 240 each, and then the panels.
Stage directStage(const ConvSpec& conv, Dim blocks, const StageContext& context);

struct WinogradStage {
  Stage stage;
  /// The condition under which it is expected to be faster than the direct one.
  Dim pays;
};
/// None if the convolution is not of a form that Winograd's algorithms serve.
std::optional<WinogradStage> winogradStage(const ConvSpec& conv, const StageContext& context);

/// The place of the `number`th point of `extents` in row-major order.
std::vector<Val> digitsOf(Evaluator& e, Val number, const Shape& extents);

}  // namespace vmx::compiler
