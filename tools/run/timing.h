#pragma once

#include <chrono>
#include <cstddef>
#include <vector>

#include "bindings/c/vmx.hpp"

namespace vmx::tools {

class Stopwatch {
 public:
  double seconds() const { return std::chrono::duration<double>(std::chrono::steady_clock::now() - start_).count(); }

 private:
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
};

/// The seconds that warm runs took.
struct Timing {
  /// Of at least one run.
  static Timing of(std::vector<double> seconds);

  size_t runs = 0;
  double min = 0;
  double median = 0;
  double p90 = 0;
  double p99 = 0;
};

double timeOneRun(Context& context, const std::vector<View>& inputs);

/// Repeats a run for about that long.
Timing timeRuns(Context& context, const std::vector<View>& inputs, double seconds = 1);

}  // namespace vmx::tools
