#pragma once

#include <chrono>
#include <cstddef>
#include <string>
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
  size_t runs = 0;
  double min = 0;
  double median = 0;
  double p90 = 0;
};

/// One site's share of one run.
struct ProfileRow {
  std::string kernel;
  std::vector<std::string> nodes;
  std::vector<std::string> composites;
  double calls = 0;
  double seconds = 0;
  double gigaflopsPerSecond = 0;
  double gigabytesPerSecond = 0;
};

/// Repeats a run for about a second.
Timing timeRuns(Context& context, const std::vector<View>& inputs);

/// The same with profiling on. The rows are in the program's order.
std::vector<ProfileRow> profileRuns(Context& context, const std::vector<View>& inputs);

}  // namespace vmx::tools
