#include "bindings/c/scaling.h"

#include "bindings/c/c_strings.h"

namespace vmx::capi {

ScalingSnapshot::ScalingSnapshot(const Context& context) {
  const fb::ExecutableT& executable = context.program().executable();
  for (const auto& [place, scaling] : context.scaling().sites()) {
    const auto [site, kernel] = place;
    const std::vector<const char*>& nodes = nodes_.emplace_back(cStringsOf(executable.sites[site]->nodes));
    entries_.push_back({.kernel = executable.kernels[kernel]->name.c_str(),
                        .node_count = nodes.size(),
                        .nodes = nodes.data(),
                        .calls = scaling.calls,
                        .items = scaling.items,
                        .threads = scaling.threads,
                        .serial_seconds = scaling.serialTime * 1e-9,
                        .parallel_seconds = scaling.parallelTime * 1e-9});
  }
  for (const vmx_scaling_entry& entry : entries_) pointers_.push_back(&entry);
}

}  // namespace vmx::capi
