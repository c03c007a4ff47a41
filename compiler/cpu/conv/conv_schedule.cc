// A convolution has a direct stage, and may have one by Winograd's algorithms. The bytecode gives work to one of them.

#include "compiler/cpu/conv/stages.h"
#include "compiler/cpu/schedules.h"

namespace vmx::compiler {

std::vector<Val> digitsOf(Evaluator& e, Val number, const Shape& extents) {
  std::vector<Val> digits(extents.size());
  for (size_t axis = extents.size() - 1; axis > 0; --axis) {
    const Val quotient = divideUnsigned(number, max(e(extents[axis]), 1));
    digits[axis] = number - quotient * e(extents[axis]);
    number = quotient;
  }
  digits[0] = number;
  return digits;
}

void addCostOf(const ConvSpec& conv, LaunchPlan& plan) {
  const Dim elements =
      conv.batch * elementCount(conv.sizes) * conv.channels + (conv.depth() + conv.pixels()) * conv.features;
  plan.flops =
      conv.groups * conv.pixels() * conv.features * conv.depth() * (2 * std::max(4 / bytesOf(conv.operandType), 1));
  plan.bytes = conv.groups * elements * bytesOf(operandTypesFor(conv.operandType).sum);
}

std::vector<Stage> planCpuStages(const ConvSpec& conv, const StageContext& context) {
  std::vector<Stage> stages = {directStage(conv, context)};
  if (obstacleToWinograd(conv, context).empty()) {
    WinogradStage winograd = winogradStage(conv, context);
    stages[0].plan.items = select(winograd.pays, 0, stages[0].plan.items);
    winograd.stage.plan.items = select(winograd.pays, winograd.stage.plan.items, 0);
    stages.push_back(std::move(winograd.stage));
  }
  for (Stage& stage : stages) addCostOf(conv, stage.plan);
  return stages;
}

}  // namespace vmx::compiler
