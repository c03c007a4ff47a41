#pragma once

#include <map>
#include <string>
#include <vector>

#include "tools/command.h"
#include "tools/run/array.h"
#include "tools/run/timing.h"

namespace vmx::tools {

/// What runs took at one point of the ranges of --dim.
struct SweepRow {
  std::map<std::string, int64_t> sizes;  // of the dimensions that have a range
  std::string refusal;                   // if the model does not take these sizes, in place of the following
  double firstSeconds = 0;
  Timing warm;
  size_t memoryBytes = 0;
};

bool hasRange(const std::map<std::string, SizeRange>& dims);

/// Times runs in one context while all ranges advance together: sizes double, with an odd one between each two. Inputs
/// that are not `given` are generated. Throws the model's error if it takes none of the sizes.
std::vector<SweepRow> sweep(Context& context, const std::map<std::string, SizeRange>& dims,
                            const std::vector<Array>& given);

}  // namespace vmx::tools
