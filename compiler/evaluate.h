#pragma once

#include <vector>

#include "compiler/ir/graph.h"

namespace vmx::compiler {

/// The elements of static values. They are compiled for this CPU and run like any model, so no operator is written
/// twice.
std::vector<Blob> evaluateStatic(const std::vector<Value>& values);

}  // namespace vmx::compiler
