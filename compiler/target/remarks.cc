#include "compiler/target/remarks.h"

namespace vmx::compiler {

std::vector<Remark> remarksOn(const Launch& launch, const Target& target, const PlanContext& context) {
  const auto* pipeline = std::get_if<PipelineSpec>(&launch.spec);
  std::vector<Remark> remarks;
  for (size_t part = 0; part < launch.heavyOps.size(); ++part) {
    const HeavyOp& heavy = launch.heavyOps[part];
    const KernelChoice choice =
        target.describe(pipeline != nullptr ? specOf(pipeline->parts[part]) : launch.spec, context);
    Remark& remark =
        remarks.emplace_back(Remark{.device = target.device() == fb::Device::Cpu ? "cpu" : "cuda",
                                    .operation = heavy.operation,
                                    .kernel = choice.kernel + (pipeline != nullptr ? ", in a pipeline" : "")});
    for (const Origin* origin : heavy.origins) {
      positionIn(remark.nodes, origin->name);
      for (const std::string& reason : origin->reasons) positionIn(remark.reasons, reason);
    }
    // Reductions, softmax and norms have no other kernel than the nest.
    const bool hasTunedKernels = heavy.operation == op::MatMul::kName || heavy.operation == op::Conv::kName;
    if (hasTunedKernels || !choice.isGeneralNest) {
      for (const std::string& reason : choice.reasons) positionIn(remark.reasons, reason);
    }
    remark.isFallback = hasTunedKernels && choice.isGeneralNest;
  }
  return remarks;
}

}  // namespace vmx::compiler
