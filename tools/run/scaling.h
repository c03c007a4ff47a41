#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "bindings/c/vmx.hpp"
#include "tools/json.h"

namespace vmx::tools {

/// A vmx_scaling_entry, or the sum of those of one kernel.
struct ScalingRow {
  std::string kernel;
  std::vector<std::string> nodes;
  int64_t calls = 0;
  int64_t items = 0;
  int64_t threads = 0;
  double parallelSeconds = 0;
  double lostSeconds = 0;  // against a perfect split
};

/// The most that threads can gain on a run, by the model of vmx_context_scaling.
struct Scaling {
  /// Of the context's latest dry run.
  static Scaling of(Context& context);

  double ceiling() const { return parallelSeconds > 0 ? serialSeconds / parallelSeconds : 1; }
  double shareOf(double seconds) const { return parallelSeconds > 0 ? seconds / parallelSeconds : 0; }

  int threads = 0;
  double serialSeconds = 0;
  double parallelSeconds = 0;
  std::vector<ScalingRow> sites;  // the greatest loss first
};

/// The ceiling, and the sites and kernels that lose the most.
void printScaling(const Scaling& scaling);
/// The same with every site and kernel.
Json describeScaling(const Scaling& scaling);

}  // namespace vmx::tools
