#include "compiler/kernel/pipeline.h"

#include <algorithm>

namespace vmx::compiler {

Launch pipelineOf(std::span<const Launch> launches) {
  Launch whole = {.buffers = {launches.back().buffers[0]}};
  PipelineSpec pipeline;
  for (const Launch& launch : launches) {
    PipelineSpec::Part& part = pipeline.parts.emplace_back();
    std::visit(Overloaded{[&](const ConvSpec& conv) { part.spec = conv; },
                          [&](const NestSpec& nest) { part.spec = nest; }, [](const auto&) {}},
               launch.spec);
    for (const Value buffer : launch.buffers) {
      auto makesIt = [&](const Launch& other) { return other.buffers[0] == buffer; };
      const bool isLine = std::ranges::any_of(launches.first(launches.size() - 1), makesIt);
      part.buffers.push_back(isLine ? PipelineSpec::kLine : positionIn(whole.buffers, buffer));
    }
    whole.origins.insert(whole.origins.end(), launch.origins.begin(), launch.origins.end());
    whole.heavyOps.insert(whole.heavyOps.end(), launch.heavyOps.begin(), launch.heavyOps.end());
    whole.composites.insert(whole.composites.end(), launch.composites.begin(), launch.composites.end());
  }
  whole.spec = std::move(pipeline);
  return whole;
}

}  // namespace vmx::compiler
