#pragma once

#include <memory>

#include "compiler/precision.h"
#include "compiler/target/target.h"

namespace vmx::compiler {

/// NVIDIA's GPUs, from sm_80 on.
std::unique_ptr<Target> makeCudaTarget(Precision precision);

}  // namespace vmx::compiler
