#pragma once

#include "compiler/cpu/planning.h"

namespace vmx::compiler {

/// The stages for a matmul of very few rows or columns.
struct DotStages {
  std::vector<Stage> stages;
  /// Whether they take the matmul.
  Dim isChosen = 0;
};
DotStages dotStagesOf(const MatMulSpec& matmul, const StageContext& context);

}  // namespace vmx::compiler
