#include "tools/run/timing.h"

#include <algorithm>

namespace vmx::tools {

Timing timeRuns(Context& context, const std::vector<View>& inputs) {
  constexpr size_t kMinRuns = 5;
  constexpr size_t kMaxRuns = 100'000;
  std::vector<DLTensor> tensors;
  for (const View& input : inputs) tensors.push_back(input.get());

  std::vector<double> times;
  for (const Stopwatch total; times.size() < kMinRuns || (times.size() < kMaxRuns && total.seconds() < 1);) {
    const Stopwatch one;
    check(vmx_run(context.get(), tensors.data(), tensors.size()));
    times.push_back(one.seconds());
  }
  std::ranges::sort(times);
  return {times.size(), times.front(), times[times.size() / 2], times[times.size() * 9 / 10]};
}

std::vector<ProfileRow> profileRuns(Context& context, const std::vector<View>& inputs) {
  context.setProfiling(true);
  const auto runs = static_cast<double>(timeRuns(context, inputs).runs);
  std::vector<ProfileRow> rows;
  for (const vmx_profile_entry* entry : context.profile()) {
    const double nanoseconds = std::max(entry->seconds * 1e9, 1.0);
    rows.push_back({.kernel = entry->kernel,
                    .nodes = {entry->nodes, entry->nodes + entry->node_count},
                    .composites = {entry->composites, entry->composites + entry->composite_count},
                    .calls = static_cast<double>(entry->calls) / runs,
                    .seconds = entry->seconds / runs,
                    .gigaflopsPerSecond = entry->flops / nanoseconds,
                    .gigabytesPerSecond = entry->bytes / nanoseconds});
  }
  context.setProfiling(false);
  return rows;
}

}  // namespace vmx::tools
