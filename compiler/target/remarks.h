#pragma once

#include <vector>

#include "compiler/remark.h"
#include "compiler/target/target.h"

namespace vmx::compiler {

/// One remark for each heavy operation in a launch. They lack the function's name.
std::vector<Remark> remarksOn(const Launch& launch, const Target& target, const PlanContext& context);

}  // namespace vmx::compiler
