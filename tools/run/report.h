#pragma once

#include <optional>
#include <string>
#include <vector>

#include "tools/run/array.h"
#include "tools/run/comparison.h"
#include "tools/run/profile.h"
#include "tools/run/scaling.h"
#include "tools/run/sweep.h"
#include "tools/run/timing.h"

namespace vmx::tools {

/// All that one call of vm-run has found.
struct Report {
  const vmx_function_info& function;
  std::string target;
  int threads = 0;
  double loadSeconds = 0;
  std::vector<SweepRow> sweep;  // in place of all the following
  std::vector<Array> inputs;
  std::vector<size_t> generated;
  std::vector<Array> outputs;
  std::optional<Scaling> scaling;    // of a dry run with --threads
  std::optional<size_t> arenaBytes;  // of a dry run, which has none of the following
  double firstRunSeconds = 0;
  size_t memoryBytes = 0;
  std::vector<Comparison> comparisons;
  std::optional<Timing> timing;  // with --feed-back, of the steps after the first
  std::optional<Profile> profile;
};

void printAsText(const Report& report);
void printAsJson(const Report& report);

}  // namespace vmx::tools
