#pragma once

#include "compiler/codegen/expr_evaluator.h"

namespace vmx::compiler {

/// Computes one part of a forest's result for the rows from `begin` to `end`, in vectors of at most `lanes`.
void walkForest(ExprEvaluator& e, const ForestSpec& forest, Val part, Val begin, Val end, int lanes);

}  // namespace vmx::compiler
