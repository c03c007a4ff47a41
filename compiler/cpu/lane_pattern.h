// Gathers are several times slower than loads, so lanes that read near one another are loaded together and shuffled.

#pragma once

#include <optional>
#include <vector>

#include "compiler/codegen/code.h"
#include "compiler/kernel/expr.h"

namespace vmx::compiler {

/// How far from the first lane's element each lane reads: 0, 2, 4, ... for a stride of 2, and 0, 0, 1, 1, ... for an
/// upsampling.
using LanePattern = std::vector<int64_t>;

/// For vectors that start at multiples of `lanes` along a loop. None unless it is the same for all of them, and spans
/// at most a few vectors.
std::optional<LanePattern> lanePatternOf(Dim offset, int position, Dim extent, int lanes);

/// Its loads touch no memory before the first or after the last element that the lanes of `mask` read.
class PatternLoader {
 public:
  /// Works out the masks, which all loads share.
  PatternLoader(LanePattern pattern, Val mask);

  Val operator()(Val first, Kind kind) const;

 private:
  struct Part {
    int64_t start = 0;
    Val mask;
  };

  LanePattern pattern_;
  /// Two loads that overlap cover any span exactly.
  std::vector<Part> parts_;
  int width_ = 0;
};

/// How many loads in `root` would be gathers, if the loop variable at `position` ran along the lanes.
int gathersAlong(Expr root, int position, Dim extent);

}  // namespace vmx::compiler
