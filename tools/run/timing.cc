#include "tools/run/timing.h"

#include <algorithm>

namespace vmx::tools {
namespace {

std::vector<DLTensor> tensorsOf(const std::vector<View>& views) {
  std::vector<DLTensor> tensors;
  for (const View& view : views) tensors.push_back(view.get());
  return tensors;
}

double timeRun(Context& context, const std::vector<DLTensor>& inputs) {
  const Stopwatch stopwatch;
  check(vmx_run(context.get(), inputs.data(), inputs.size()));
  return stopwatch.seconds();
}

}  // namespace

Timing Timing::of(std::vector<double> seconds) {
  std::ranges::sort(seconds);
  const auto percentile = [&](size_t percent) { return seconds[seconds.size() * percent / 100]; };
  return {seconds.size(), percentile(0), percentile(50), percentile(90), percentile(99)};
}

double timeOneRun(Context& context, const std::vector<View>& inputs) { return timeRun(context, tensorsOf(inputs)); }

Timing timeRuns(Context& context, const std::vector<View>& inputs, double seconds) {
  constexpr size_t kMinRuns = 5;
  constexpr size_t kMaxRuns = 100'000;
  const std::vector<DLTensor> tensors = tensorsOf(inputs);
  std::vector<double> times;
  for (const Stopwatch total; times.size() < kMinRuns || (times.size() < kMaxRuns && total.seconds() < seconds);) {
    times.push_back(timeRun(context, tensors));
  }
  return Timing::of(std::move(times));
}

}  // namespace vmx::tools
