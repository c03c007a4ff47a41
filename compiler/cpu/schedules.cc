#include "compiler/cpu/schedules.h"

#include <array>

namespace vmx::compiler {

std::vector<Stage> cpuStagesOf(const KernelSpec& spec, const StageContext& context) {
  return std::visit(
      [&](const auto& family) -> std::vector<Stage> {
        if constexpr (requires { planCpuStages(family, context); }) {
          return planCpuStages(family, context);
        } else {
          return {{"", planLaunch(family), CpuCode{[family](Evaluator& e) { emitSchedule(e, family); }}}};
        }
      },
      spec);
}

llvm::Function* emitKernel(Code& code, const Processor& processor, const Kernel& kernel) {
  static constexpr std::array kParameters = {Kind::Pointer, Kind::I64, Kind::I64, Kind::Pointer, Kind::Pointer};
  return code.define(kernel.name, kParameters, true, [&](std::span<const Val> parameters) {
    const bool isDriver =
        std::holds_alternative<ConvSpec>(kernel.spec) || std::holds_alternative<PipelineSpec>(kernel.spec) ||
        (std::holds_alternative<MatMulSpec>(kernel.spec) && std::get<MatMulSpec>(kernel.spec).right == nullptr);
    code.allowMerging(isDriver);
    Evaluator e(code, processor, kernel, parameters);
    std::get<CpuCode>(kernel.stage.code).emit(e);
  });
}

}  // namespace vmx::compiler
